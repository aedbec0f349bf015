/*
 * Gives each descendant of the targets probes of its own, before its first instruction.
 *
 * Probes that are limited to one process are not inherited, so a child has to wait while they are
 * made. ptrace is the one way to hold it that its parent cannot see, and that the kernel undoes by
 * itself if we die. A process of its own does that, so that no target waits for our output, or for
 * us while we are suspended.
 */
#pragma once

#include "live/attach/links.h"
#include "live/target/lifetime.h"

struct follower {
	int32_t pid; /* 0 if there is none */
	int socket;
};

/*
 * Follows the command and the processes that `lifetime` has, which then lasts until all of their
 * descendants have ended too. `links` must still be empty; the targets' own are the caller's.
 */
MUST_CHECK struct error *follower_start(struct follower *follower, const struct links *links,
					const struct target *target, struct lifetime *lifetime);

/* Makes it let go of every process, and begin to remove its probes. */
void follower_stop(struct follower *follower);

/* Stops it, and returns once the probes are gone. */
void follower_close(struct follower *follower);
