/* Descriptors and small files. */
#pragma once

#include <stdio.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/text.h"
#include "base/vector.h"

/* Closes *descriptor unless it is negative, and sets it to -1. */
void descriptor_close(int *descriptor);
#define AUTO_CLOSE CLEANUP(descriptor_close)

/* Writes everything, waiting where it must. Returns 0 or an errno value. */
int descriptor_write(int descriptor, const void *data, size_t size);

/* As read(), but it waits where that would fail with EINTR or EAGAIN. */
ssize_t descriptor_read_some(int descriptor, void *buffer, size_t size);

/*
 * Opens, for reading, a path that another file has named. Anything but a regular file is an error:
 * a FIFO would block, and merely opening a device can do things.
 */
MUST_CHECK struct error *file_open_regular(const char *path, int *descriptor, struct stat *status);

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
 * The descriptor of a file for reading and writing that has no name, and so is gone however we end.
 * It is in $TMPDIR if that can hold one, and else in `fallback`. Negative, with errno set, if
 * neither can.
 */
int descriptor_open_temporary(const char *fallback);

/* The same as a stream, with /tmp to fall back on; else NULL. */
FILE *file_open_temporary(void);

/* Makes such a file of `start` and the rest of a pipe, which messages call `name`. */
MUST_CHECK struct error *file_spool(struct bytes start, int input, const char *name, FILE **file);
