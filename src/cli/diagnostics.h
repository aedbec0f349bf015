/* What dwarftap says on standard error. */
#pragma once

#include "base/error.h"
#include "base/notice.h"

enum {
	EXIT_USAGE = 2
};

/* Prints and frees the error, and returns the exit status for it. NULL gives 0. */
int diagnostics_report(struct error *error);

/* Prints each notice at once. */
struct notifier diagnostics_notifier(void);
