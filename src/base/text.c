#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

void text_grow(struct text *text, size_t extra)
{
	text->capacity = MAX(text->capacity * 2, text->length + extra + 64);
	text->data = memory_resize(text->data, text->capacity, 1);
}

void text_add_repeated(struct text *text, char character, size_t count)
{
	memset(text_reserve(text, count), character, count);
	text->length += count;
}

static inline void add_digits(struct text *text, uint64_t number, unsigned base)
{
	char digits[20];
	size_t start = sizeof(digits);

	do {
		digits[--start] = "0123456789abcdef"[number % base];
		number /= base;
	} while (number);
	text_add_bytes(text, digits + start, sizeof(digits) - start);
}

void text_add_unsigned(struct text *text, uint64_t number)
{
	add_digits(text, number, 10);
}

void text_add_signed(struct text *text, int64_t number)
{
	if (number < 0)
		text_add_char(text, '-');
	text_add_unsigned(text, number < 0 ? -(uint64_t)number : (uint64_t)number);
}

void text_add_hex(struct text *text, uint64_t number)
{
	add_digits(text, number, 16);
}

void text_format(struct text *text, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	text_vformat(text, format, arguments);
	va_end(arguments);
}

void text_vformat(struct text *text, const char *format, va_list arguments)
{
	char *end = text_reserve(text, 0);
	size_t room = text->capacity - text->length;
	va_list again;
	int length;

	va_copy(again, arguments);
	length = vsnprintf(end, room, format, arguments);
	if (length > 0 && (size_t)length >= room)
		vsnprintf(text_reserve(text, (size_t)length), (size_t)length + 1, format, again);
	va_end(again);
	text->length += (size_t)MAX(length, 0);
}

const char *text_string(struct text *text)
{
	*text_reserve(text, 0) = '\0';
	return text->data;
}

char *text_take(struct text *text)
{
	char *string = (char *)text_string(text);

	*text = (struct text){ 0 };
	return string;
}

void text_free(struct text *text)
{
	free(text->data);
	*text = (struct text){ 0 };
}
