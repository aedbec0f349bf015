/*
 * All parsing of untrusted bytes goes through a cursor. A read past the end gives zero and sets
 * `failed`, which stays set, so a parser reads a whole structure and checks once.
 */
#pragma once

#include <string.h>

#include "base/common.h"

struct cursor {
	const uint8_t *data;
	size_t size, offset;
	bool big_endian;
	bool failed;
};

static inline struct cursor cursor_over(struct bytes bytes, bool big_endian)
{
	return (struct cursor){ .data = bytes.data, .size = bytes.size, .big_endian = big_endian };
}

static inline size_t cursor_left(const struct cursor *cursor)
{
	return cursor->size - cursor->offset;
}

/* Marks the input as bad. Nothing is left to read afterwards, so loops end. */
static inline void cursor_fail(struct cursor *cursor)
{
	cursor->failed = true;
	cursor->offset = cursor->size;
}

/* The next `size` bytes, or none. */
static inline struct bytes cursor_bytes(struct cursor *cursor, uint64_t size)
{
	if (size > cursor_left(cursor))
		cursor_fail(cursor);
	if (cursor->failed || !cursor->data)
		return (struct bytes){ 0 };
	cursor->offset += size;
	return (struct bytes){ cursor->data + cursor->offset - size, size };
}

/* An unsigned number of 1 to 8 bytes. */
static inline uint64_t cursor_unsigned(struct cursor *cursor, size_t size)
{
	struct bytes bytes;
	uint64_t value = 0;

	if (size == 0 || size > sizeof(value)) {
		cursor_fail(cursor);
		return 0;
	}
	bytes = cursor_bytes(cursor, size);
	if (!bytes.data)
		return 0;
	memcpy(&value, bytes.data, size);
	if (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)
		value = __builtin_bswap64(value);
	return cursor->big_endian ? __builtin_bswap64(value) >> (64 - 8 * size) : value;
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
	return (uint8_t)cursor_unsigned(cursor, 1);
}

static inline uint16_t cursor_u16(struct cursor *cursor)
{
	return (uint16_t)cursor_unsigned(cursor, 2);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
	return (uint32_t)cursor_unsigned(cursor, 4);
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
	return cursor_unsigned(cursor, 8);
}

static inline void cursor_skip(struct cursor *cursor, uint64_t size)
{
	cursor_bytes(cursor, size);
}

int64_t cursor_signed(struct cursor *cursor, size_t size);
uint64_t cursor_uleb128(struct cursor *cursor);
int64_t cursor_sleb128(struct cursor *cursor);

/* A terminated string, in place; "" on failure. */
const char *cursor_string(struct cursor *cursor);

void cursor_seek(struct cursor *cursor, uint64_t offset);

/* A cursor over the next `size` bytes, which `cursor` passes. */
struct cursor cursor_slice(struct cursor *cursor, uint64_t size);
