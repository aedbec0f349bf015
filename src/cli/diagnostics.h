/* What dwarftap says on standard error. Whatever a message holds, it reaches a terminal as text. */
#pragma once

#include "base/error.h"
#include "base/notice.h"

enum {
	EXIT_USAGE = 2
};

/* Prints and frees the error, and returns the exit status for it. NULL gives 0. */
int diagnostics_report(struct error *error);

/* A notifier that prints each notice at once. */
struct diagnostics {
	struct notifier notifier;
	bool shows_progress; /* a progress line is on the terminal */
};

struct diagnostics diagnostics_create(void);
