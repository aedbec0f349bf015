/*
 * Heap allocation that cannot fail: running out of memory aborts. A size that comes from a file
 * or a target must therefore be checked against a limit before it gets here. Also the
 * few things that the C library lacks for plain strings.
 */
#pragma once

#include "base/common.h"

/* `count` zeroed elements. */
void *memory_allocate(size_t count, size_t size) __attribute__((returns_nonnull));

/* As realloc(): what is added is not zeroed. */
void *memory_resize(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));

char *string_duplicate(const char *string) __attribute__((returns_nonnull));
char *string_format(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));

/* Either may be NULL, which equals only NULL. */
bool string_equal(const char *a, const char *b);
bool string_starts_with(const char *string, const char *prefix);
bool string_ends_with(const char *string, const char *suffix);

/* The last `count` lines of a text that ends with a newline. */
const char *string_last_lines(const char *string, int count);

#define NEW(type) ((type *)memory_allocate(1, sizeof(type)))

/* Frees the pointer that `variable` points to. */
void memory_release(void *variable);
#define AUTO_FREE CLEANUP(memory_release)
