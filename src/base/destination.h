/*
 * Where an output path leads. Root often writes into folders that others can write to, so for
 * root the path is walked one name at a time, and another user's symbolic link ends the walk.
 */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/error.h"

struct destination {
	int directory;		 /* for the *at() calls; the caller closes it */
	char name[NAME_MAX + 1]; /* need not exist */
	mode_t type;		 /* S_IFREG and so on; 0 if it does not exist */
	/* `type` is S_IFLNK only for a link of /proc, such as /dev/stdout's. Follow no other. */
};

MUST_CHECK struct error *destination_find(const char *path, struct destination *destination);

/* Makes a folder, unless there is one. */
MUST_CHECK struct error *destination_make_directory(const char *path, mode_t mode);

/* As unlinkat(). A link at the end of the path is itself removed. */
bool destination_remove(const char *path, int flags);

/* A name for a temporary file, for the caller to free. */
char *destination_unique_name(void);
