/* Descriptors and small files. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "base/text.h"
#include "base/vector.h"

/* Closes *descriptor unless it is negative, and sets it to -1. */
void descriptor_close(int *descriptor);
#define AUTO_CLOSE CLEANUP(descriptor_close)

/* Writes everything, waiting where it must. Returns 0 or an errno value. */
int descriptor_write(int descriptor, const void *data, size_t size);

/* Appends a whole file to `contents`; more than `limit` bytes is an error. Works in /proc. */
MUST_CHECK struct error *file_read(const char *path, size_t limit, struct text *contents);
MUST_CHECK struct error *file_read_at(int directory, const char *path, size_t limit,
				      struct text *contents);

/* The same for the rest of an open file or a pipe, which messages call `path`. */
MUST_CHECK struct error *descriptor_read(int descriptor, const char *path, size_t limit,
					 struct text *contents);

/* Appends each terminated string of a file such as /proc/PID/cmdline, as far as it can be read. */
void file_read_strings(struct arena *arena, const char *path, size_t limit,
		       struct strings *strings);

/*
 * A file for reading and writing that has no name, and so is gone however we end. It is in $TMPDIR
 * if that can hold one, and else in /tmp. NULL, with errno set, if it cannot be made.
 */
FILE *file_open_temporary(void);
