/*
 * What dwarftap knows and perf has no place for travels as notes, inside records of an obsolete
 * type that every perf passes over. A note is cut into pieces, one to a record:
 *
 *   "DTAP", u8 kind, u8 whether another piece follows, u16 size, the bytes, padding
 *
 * docs/recording-format.md describes each kind.
 */
#pragma once

#include <string.h>

#include "event/event.h"

#define NOTE_MAGIC "DTAP"

enum {
	NOTE_MAGIC_SIZE = 4,
	NOTE_PIECE_HEADER_SIZE = 8,
	/* Raised only by a change that older readers would misread. They skip unknown kinds. */
	NOTE_FORMAT_VERSION = 1,
};

enum note_kind {
	NOTE_FORMAT = 1,
	/* Definitions. Those of each kind are numbered from 1, and 0 refers to none. */
	NOTE_STRING,
	NOTE_SHAPE,
	NOTE_SCHEMA,
	NOTE_FRAME,
	/* What the sink was given. */
	NOTE_EVENT, /* about the next sample record */
	NOTE_AGGREGATE,
	NOTE_SUMMARY,
	NOTE_END,
	NOTE_KIND_LIMIT,
};

/* A value begins with a byte that holds its state, and this if its shape is not the usual one. */
enum {
	NOTE_VALUE_STATE = 3,
	NOTE_VALUE_OWN_SHAPE = 4,
};

enum {
	NOTE_FRAME_INLINED = 1,
	NOTE_FRAME_IN_KERNEL = 2,
};

/* Where the counts of a probe's summary are, in the order in which a note has them. */
static const size_t note_summary_counts[] = {
	offsetof(struct probe_summary, sites),	    offsetof(struct probe_summary, hits),
	offsetof(struct probe_summary, emitted),    offsetof(struct probe_summary, filtered),
	offsetof(struct probe_summary, lost),	    offsetof(struct probe_summary, undecided),
	offsetof(struct probe_summary, table_full), offsetof(struct probe_summary, missed),
	offsetof(struct probe_summary, unreturned), offsetof(struct probe_summary, unmatched),
};

/* `body` is an obsolete record less its header. */
static inline bool note_is_piece(struct bytes body)
{
	return body.size >= NOTE_PIECE_HEADER_SIZE &&
	       memcmp(body.data, NOTE_MAGIC, NOTE_MAGIC_SIZE) == 0;
}
