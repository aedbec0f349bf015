/* How library code tells the user something that is not an error, without printing it. */
#pragma once

#include "base/error.h"

enum notice_kind {
	NOTICE_WARNING,	 /* a result is incomplete, or may surprise */
	NOTICE_NOTE,	 /* worth knowing */
	NOTICE_PROGRESS, /* replaces the last progress line, on a terminal; "" clears it */
};

struct notifier {
	void (*notify)(struct notifier *self, enum notice_kind kind, const char *message);
};

/* Does nothing where `notifier` is NULL. */
void notice(struct notifier *notifier, enum notice_kind kind, const char *format, ...)
	PRINTF_LIKE(3);

/* Makes a warning of an error, which may be NULL, and frees it. */
void notice_warn(struct notifier *notifier, struct error *error);
