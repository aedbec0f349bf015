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

static size_t decimal_length(uint64_t number)
{
	size_t length = 1;

	for (; number >= 10000; number /= 10000)
		length += 4;
	return length + (number >= 10) + (number >= 100) + (number >= 1000);
}

/* Two digits at a time, straight into their place: this is most of the cost of an event. */
void text_add_padded(struct text *text, uint64_t number, size_t width, char padding)
{
	static const char pairs[] = "0001020304050607080910111213141516171819"
				    "2021222324252627282930313233343536373839"
				    "4041424344454647484950515253545556575859"
				    "6061626364656667686970717273747576777879"
				    "8081828384858687888990919293949596979899";
	size_t length = decimal_length(number);
	char *start, *digit;

	width = MAX(width, length);
	start = text_reserve(text, width);
	digit = start + width;
	text->length += width;
	for (; length >= 2; length -= 2, number /= 100) {
		digit -= 2;
		memcpy(digit, &pairs[number % 100 * 2], 2);
	}
	if (length)
		*--digit = (char)('0' + number);
	while (digit > start)
		*--digit = padding;
}

void text_add_unsigned(struct text *text, uint64_t number)
{
	text_add_padded(text, number, 0, ' ');
}

void text_add_signed(struct text *text, int64_t number)
{
	if (number < 0)
		text_add_char(text, '-');
	text_add_unsigned(text, number < 0 ? -(uint64_t)number : (uint64_t)number);
}

void text_add_hex(struct text *text, uint64_t number)
{
	size_t length = (size_t)(67 - __builtin_clzll(number | 1)) / 4;
	char *digits = text_reserve(text, length);

	text->length += length;
	for (; length > 0; number >>= 4)
		digits[--length] = "0123456789abcdef"[number & 0xf];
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

struct bytes text_move_to_arena(struct text *text, struct arena *arena)
{
	struct bytes copy = { arena_copy(arena, text->data, text->length), text->length };

	text->length = 0;
	return copy;
}

void text_free(struct text *text)
{
	free(text->data);
	*text = (struct text){ 0 };
}

void text_add_joined(struct text *text, const struct strings *strings, const char *separator)
{
	for (size_t i = 0; i < strings->count; i++) {
		text_add(text, i ? separator : "");
		text_add(text, strings->items[i]);
	}
}

void text_add_identifier(struct text *text, const char *name)
{
	static const char word[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
	size_t start = text->length;

	while (*(name += strcspn(name, word))) {
		size_t length = strspn(name, word);

		if (text->length > start)
			text_add_char(text, '_');
		text_add_bytes(text, name, length);
		name += length;
	}
	if (text->length == start)
		text_add(text, "unnamed");
}
