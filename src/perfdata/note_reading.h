/* What the two halves of the note decoder share: reading one note's numbers, with their checks. */
#pragma once

#include "perfdata/note_decoder.h"

enum {
	NOTE_DEPTH_LIMIT = 64 /* of a shape, and of a value */
};

/* One note being read. After a failure, what is returned may be NULL or incomplete. */
struct note_reading {
	struct note_decoder *decoder;
	struct cursor in;
	size_t items_left; /* every item of a list takes a byte, so a note has no more than that */
	uint64_t memory_left;
	bool is_too_large;
};

static inline void require(struct note_reading *reading, bool condition)
{
	if (!condition)
		cursor_fail(&reading->in);
}

static inline uint64_t get(struct note_reading *reading)
{
	return cursor_uleb128(&reading->in);
}

static inline uint64_t get_up_to(struct note_reading *reading, uint64_t maximum)
{
	uint64_t number = get(reading);

	require(reading, number <= maximum);
	return reading->in.failed ? 0 : number;
}

static inline bool claim_memory(struct note_reading *reading, uint64_t size)
{
	reading->is_too_large |= !reading->in.failed && size > reading->memory_left;
	require(reading, !reading->is_too_large);
	if (!reading->in.failed)
		reading->memory_left -= size;
	return !reading->in.failed;
}

/* Returns `count` if a list of that many items, each of `size` in memory, may be made. Else 0. */
static inline size_t claim_items(struct note_reading *reading, uint64_t count, size_t size)
{
	require(reading, count <= reading->items_left);
	if (!claim_memory(reading, count * size))
		return 0;
	reading->items_left -= count;
	return count;
}

static inline size_t get_count(struct note_reading *reading, size_t size)
{
	return claim_items(reading, get(reading), size);
}

static inline const void *get_optional(struct note_reading *reading, enum note_kind kind)
{
	uint64_t number = get_up_to(reading, reading->decoder->defined[kind - NOTE_STRING].count);

	return number ? reading->decoder->defined[kind - NOTE_STRING].items[number - 1] : NULL;
}

static inline const void *get_defined(struct note_reading *reading, enum note_kind kind)
{
	const void *object = get_optional(reading, kind);

	require(reading, object);
	return object;
}

static inline const char *copy_string(struct arena *arena, struct bytes bytes)
{
	return bytes.size ? arena_substring(arena, (const char *)bytes.data, bytes.size) : "";
}

/* Each takes in a definition, which later notes refer to by its number. */
void note_read_string(struct note_reading *reading, struct note *note);
void note_read_shape(struct note_reading *reading, struct note *note);
void note_read_schema(struct note_reading *reading, struct note *note);
void note_read_frame(struct note_reading *reading, struct note *note);
