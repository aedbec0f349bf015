#include "base/cursor.h"

int64_t cursor_signed(struct cursor *cursor, size_t size)
{
	uint64_t value = cursor_unsigned(cursor, size);

	return cursor->failed ? 0 : sign_extend(value, (unsigned)size * 8);
}

/* Bits past the 64th are dropped, as producers pad with them. */
static uint64_t read_leb128(struct cursor *cursor, unsigned *bits)
{
	uint64_t value = 0;
	uint8_t byte;

	*bits = 0;
	do {
		byte = cursor_u8(cursor);
		if (*bits < 64) {
			value |= (uint64_t)(byte & 0x7f) << *bits;
			*bits += 7;
		}
	} while (byte & 0x80);
	return cursor->failed ? 0 : value;
}

uint64_t cursor_uleb128(struct cursor *cursor)
{
	unsigned bits;

	return read_leb128(cursor, &bits);
}

int64_t cursor_sleb128(struct cursor *cursor)
{
	unsigned bits;
	uint64_t value = read_leb128(cursor, &bits);

	return sign_extend(value, MIN(bits, 64));
}

const char *cursor_string(struct cursor *cursor)
{
	size_t left = cursor_left(cursor);
	size_t length = left ? strnlen((const char *)cursor->data + cursor->offset, left) : 0;
	struct bytes bytes = cursor_bytes(cursor, length + 1);

	return bytes.data ? (const char *)bytes.data : "";
}

void cursor_seek(struct cursor *cursor, uint64_t offset)
{
	if (cursor->failed || offset > cursor->size)
		cursor_fail(cursor);
	else
		cursor->offset = offset;
}

struct cursor cursor_slice(struct cursor *cursor, uint64_t size)
{
	struct cursor slice = cursor_over(cursor_bytes(cursor, size), cursor->big_endian);

	slice.failed = cursor->failed;
	return slice;
}
