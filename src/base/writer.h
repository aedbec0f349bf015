/*
 * Buffered output to a file or a descriptor: the one way in which dwarftap writes. Append to
 * `buffer`, call writer_drain() between records, and end with writer_finish().
 *
 * A reader that has gone gives an error whose system_code is EPIPE. Pass it up like any other:
 * the command line ends quietly on it.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

enum writer_flags {
	WRITER_PRIVATE = 1 << 0,  /* only the file's owner may read it */
	WRITER_ATOMIC = 1 << 1,	  /* the file appears, or is replaced, only at writer_finish() */
	WRITER_KEEP_OLD = 1 << 2, /* a file that is there already becomes NAME.old */
};

enum {
	WRITER_BATCH_SIZE = 64 * 1024
};

struct writer {
	struct text buffer;
	int descriptor;
	char *name;	  /* for messages */
	uint64_t flushed; /* bytes */
	bool color;	  /* whether text for a person should have colour */
	bool can_seek;	  /* whether writer_patch() works */
	struct output_file *file;
};

/* NULL and "-" are standard output. The flags do not apply to that, a device or a pipe. */
MUST_CHECK struct error *writer_open(const char *path, unsigned flags, struct writer **writer);

/* The descriptor stays the caller's. */
struct writer *writer_from_descriptor(int descriptor, const char *name);

MUST_CHECK struct error *writer_flush(struct writer *writer);

/* Flushes if a batch has gathered. */
static inline MUST_CHECK struct error *writer_drain(struct writer *writer)
{
	return writer->buffer.length >= WRITER_BATCH_SIZE ? writer_flush(writer) : NULL;
}

/* Appends and drains. Large data is not copied. */
MUST_CHECK struct error *writer_write(struct writer *writer, const void *data, size_t size);

/* How many bytes have been appended in all. */
static inline uint64_t writer_position(const struct writer *writer)
{
	return writer->flushed + writer->buffer.length;
}

/* Overwrites earlier bytes, such as a header. */
MUST_CHECK struct error *writer_patch(struct writer *writer, uint64_t position, const void *data,
				      size_t size);

/* Flushes, and closes the file and puts it in place. */
MUST_CHECK struct error *writer_finish(struct writer *writer);

/* Frees *writer unless it is NULL. What was not flushed is dropped. */
void writer_destroy(struct writer **writer);
#define AUTO_WRITER CLEANUP(writer_destroy)
