/* Tells when tracing must end because of its targets or a signal, and passes signals on. */
#pragma once

#include "live/target/launch.h"
#include "live/target/target.h"

struct lifetime {
	struct launch launch;  /* its pid is 0 if there is no command */
	VECTOR(int) processes; /* each can be read once its process has ended */
	int signals;
	struct notifier *notifier;
	uint64_t outlived; /* nanoseconds of waiting for a command's children since its end */
	sigset_t inherited_mask;
	bool is_open, is_endless;
};

/* Takes over the signals, and holds the target's command at its start. Close it after an error. */
MUST_CHECK struct error *lifetime_open(struct lifetime *lifetime, const struct target *target);

/*
 * Waits for at most `nanoseconds`, or until `descriptor` can be read, which may be -1. False once
 * tracing is over. A signal ends tracing, unless a command still runs to pass it to.
 */
bool lifetime_wait(struct lifetime *lifetime, int descriptor, uint64_t nanoseconds);

void lifetime_close(struct lifetime *lifetime);
