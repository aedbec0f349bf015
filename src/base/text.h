/* A growable buffer of text or bytes. A zeroed one is empty and ready. */
#pragma once

#include <stdarg.h>
#include <string.h>

#include "base/arena.h"
#include "base/vector.h"

struct text {
	char *data; /* not terminated: see text_string() */
	size_t length, capacity;
};

/* A string's bytes, without its terminator. */
static inline struct bytes bytes_of(const char *string)
{
	return (struct bytes){ (const uint8_t *)string, strlen(string) };
}

static inline bool bytes_equal_string(struct bytes bytes, const char *string)
{
	return bytes.size == strlen(string) &&
	       (!bytes.size || memcmp(bytes.data, string, bytes.size) == 0);
}

/* The contents, until the text next changes. */
static inline struct bytes text_bytes(const struct text *text)
{
	return (struct bytes){ (const uint8_t *)text->data, text->length };
}

/* What follows the first `count` bytes, which must exist. */
static inline struct bytes bytes_from(struct bytes bytes, size_t count)
{
	return (struct bytes){ bytes.data + count, bytes.size - count };
}

void text_grow(struct text *text, size_t extra);

/* Room for `extra` more bytes and a terminator. The caller adds what it wrote to `length`. */
static inline char *text_reserve(struct text *text, size_t extra)
{
	if (text->capacity - text->length <= extra)
		text_grow(text, extra);
	return text->data + text->length;
}

static inline void text_add_bytes(struct text *text, const void *data, size_t size)
{
	if (size)
		memcpy(text_reserve(text, size), data, size);
	text->length += size;
}

static inline void text_add(struct text *text, const char *string)
{
	text_add_bytes(text, string, strlen(string));
}

static inline void text_add_char(struct text *text, char character)
{
	*text_reserve(text, 1) = character;
	text->length++;
}

void text_add_repeated(struct text *text, char character, size_t count);
void text_add_joined(struct text *text, const struct strings *strings, const char *separator);

/* The name's letters, digits and underscores, with one underscore for each gap between them. */
void text_add_identifier(struct text *text, const char *name);

/* Several times faster than text_format(), for code that runs once per event. */
void text_add_unsigned(struct text *text, uint64_t number);
void text_add_signed(struct text *text, int64_t number);
void text_add_hex(struct text *text, uint64_t number); /* with no 0x */
void text_add_padded(struct text *text, uint64_t number, size_t width, char padding);

void text_format(struct text *text, const char *format, ...) PRINTF_LIKE(2);
void text_vformat(struct text *text, const char *format, va_list arguments)
	__attribute__((format(printf, 2, 0)));

/* The contents, terminated, until the text next changes. */
const char *text_string(struct text *text);

/* The contents, terminated, for the caller to free. Leaves the text empty. */
char *text_take(struct text *text);

/* The contents, copied into the arena. Leaves the text empty. */
struct bytes text_move_to_arena(struct text *text, struct arena *arena);

void text_free(struct text *text);
#define AUTO_TEXT CLEANUP(text_free)
