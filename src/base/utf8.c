#include "base/utf8.h"

static const struct range controls[] = {
	{ 0, 0x20 },	    { 0x7f, 0xa0 },	{ 0x61c, 0x61d },   { 0x200e, 0x2010 },
	{ 0x2028, 0x202f }, { 0x2066, 0x206a }, { 0xfeff, 0xff00 },
};

/* The common blocks only: a miss moves a caret or a column by one. */
static const struct range zero_width[] = {
	{ 0x300, 0x370 },   { 0x483, 0x48a },	{ 0x1ab0, 0x1b00 }, { 0x1dc0, 0x1e00 },
	{ 0x200b, 0x200e }, { 0x20d0, 0x2100 }, { 0x3099, 0x309b }, { 0xfe00, 0xfe10 },
};

static const struct range double_width[] = {
	{ 0x1100, 0x1160 }, { 0x2e80, 0xa4d0 },	  { 0xac00, 0xd7a4 },
	{ 0xf900, 0xfb00 }, { 0xfe30, 0xfe70 },	  { 0xff00, 0xff61 },
	{ 0xffe0, 0xffe7 }, { 0x1f300, 0x1fb00 }, { 0x20000, 0x40000 },
};

static bool is_among(const struct range *ranges, size_t count, uint32_t character)
{
	for (size_t i = 0; i < count && character >= ranges[i].start; i++)
		if (character < ranges[i].end)
			return true;
	return false;
}

static bool is_continuation(uint8_t byte)
{
	return (byte & 0xc0) == 0x80;
}

static size_t announced_length(uint8_t first)
{
	if (first < 0xc2 || first > 0xf4)
		return first < 0x80;
	return 2 + (first >= 0xe0) + (first >= 0xf0);
}

static bool is_character(uint32_t code)
{
	return code <= 0x10ffff && (code < 0xd800 || code >= 0xe000);
}

size_t utf8_decode(struct bytes bytes, uint32_t *character)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	size_t length = bytes.size ? announced_length(bytes.data[0]) : 0;
	uint32_t code;

	if (length == 0 || length > bytes.size)
		return 0;
	code = length == 1 ? bytes.data[0] : bytes.data[0] & (0x7fU >> length);
	for (size_t i = 1; i < length; i++) {
		if (!is_continuation(bytes.data[i]))
			return 0;
		code = code << 6 | (bytes.data[i] & 0x3f);
	}
	if (code < smallest[length] || !is_character(code))
		return 0;
	*character = code;
	return length;
}

bool utf8_is_valid(struct bytes bytes)
{
	for (size_t length; bytes.size; bytes = bytes_from(bytes, length))
		if (!(length = utf8_decode(bytes, &(uint32_t){ 0 })))
			return false;
	return true;
}

void utf8_add(struct text *text, uint32_t character)
{
	static const uint8_t first_bits[] = { 0, 0xc0, 0xe0, 0xf0 };
	uint32_t code = is_character(character) ? character : 0xfffd;
	unsigned following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

	text_add_char(text, (char)(first_bits[following] | code >> 6 * following));
	while (following--)
		text_add_char(text, (char)(0x80 | (code >> 6 * following & 0x3f)));
}

struct bytes utf8_drop_partial(struct bytes bytes)
{
	for (size_t tail = 1; tail <= MIN(bytes.size, 3); tail++) {
		uint8_t byte = bytes.data[bytes.size - tail];

		if (is_continuation(byte))
			continue;
		if (announced_length(byte) > tail)
			bytes.size -= tail;
		break;
	}
	return bytes;
}

unsigned utf8_width(uint32_t character)
{
	if (is_among(zero_width, ARRAY_LENGTH(zero_width), character))
		return 0;
	return 1 + is_among(double_width, ARRAY_LENGTH(double_width), character);
}

bool utf8_is_control(uint32_t character)
{
	return is_among(controls, ARRAY_LENGTH(controls), character);
}
