#include "output/number.h"

static void number_add_unsigned(struct text *text, unsigned __int128 number)
{
	const uint64_t nineteen_digits = UINT64_C(10000000000000000000);

	if (number <= UINT64_MAX) {
		text_add_unsigned(text, (uint64_t)number);
		return;
	}
	number_add_unsigned(text, number / nineteen_digits);
	text_add_padded(text, (uint64_t)(number % nineteen_digits), 19, '0');
}

void number_add_signed(struct text *text, __int128 number)
{
	if (number < 0)
		text_add_char(text, '-');
	number_add_unsigned(text,
			    number < 0 ? -(unsigned __int128)number : (unsigned __int128)number);
}

void number_add_integer(struct text *text, const struct value *value)
{
	const struct shape *shape = value->shape;

	if (shape->size <= sizeof(value->low) && shape->is_signed)
		text_add_signed(text, (int64_t)value->low);
	else if (shape->size <= sizeof(value->low))
		text_add_unsigned(text, value->low);
	else if (shape->is_signed)
		number_add_signed(text, (__int128)value_bits(value));
	else
		number_add_unsigned(text, value_bits(value));
}

struct real number_real(const struct value *value)
{
	static const struct real_format *const by_size[] = {
		[2] = &real_half,
		[4] = &real_single,
		[8] = &real_double,
		[16] = &real_quadruple,
	};
	const struct shape *shape = value->shape;

	if (shape->float_format == FLOAT_X87)
		return real_decode(&real_x87, value_bits(value));
	if (shape->size < ARRAY_LENGTH(by_size) && by_size[shape->size])
		return real_decode(by_size[shape->size], value_bits(value));
	return (struct real){ .class = REAL_NAN };
}
