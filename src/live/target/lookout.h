/*
 * Watches the targets for what would leave a gap in their events, and says so or mends it: a child
 * that is not followed, a library other than the one that was probed, and the end of the thread
 * that a process's breakpoints depend on.
 */
#pragma once

#include "live/attach/links.h"
#include "live/events/perf_rings.h"
#include "live/target/target.h"

struct lookout {
	struct target *target;
	struct links *links;
	struct perf_rings rings;
	bool has_seen_fork, is_blind, is_over;
};

/* Starts, on another thread, the part of lookout_watch() that waits for the kernel. */
void lookout_prepare(void);

/* The target and the links must outlive it. */
void lookout_open(struct lookout *lookout, struct target *target, struct links *links);

/* Without the means to, it warns, and tracing goes on. */
void lookout_watch(struct lookout *lookout, int32_t pid);

/* Deals with what has happened. It makes no system call unless something has. */
void lookout_check(struct lookout *lookout, uint64_t now);

/* The last check, once tracing has ended. */
void lookout_finish(struct lookout *lookout);

void lookout_close(struct lookout *lookout);
