/* Fetches files from the servers in DEBUGINFOD_URLS. Without it, nothing is loaded or sent. */
#pragma once

#include "base/notice.h"

enum fetch_kind {
	FETCH_DEBUG_FILE,
	FETCH_EXECUTABLE,
	FETCH_SOURCE,
};

bool debuginfod_is_enabled(void);

/*
 * The file's path in the client's cache, for the caller to free; or NULL. `name` is a source's
 * path. For the other kinds it is only shown, with the progress.
 */
char *debuginfod_fetch(enum fetch_kind kind, struct bytes build_id, const char *name,
		       struct notifier *notifier);
