/* Descriptors and small files. */
#pragma once

#include "base/error.h"
#include "base/text.h"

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
