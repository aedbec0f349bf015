/* A target's floating-point numbers as decimal text, whatever formats this machine has. */
#pragma once

#include "base/text.h"

struct real_format {
	unsigned exponent_bits, fraction_bits;
	bool stores_leading_bit; /* between the exponent and the fraction, as the x87 does */
};

extern const struct real_format real_half, real_single, real_double, real_x87, real_quadruple;

enum real_class {
	REAL_FINITE,
	REAL_INFINITE,
	REAL_NAN,
};

/* If it is finite, its size is significand * 2^exponent. */
struct real {
	enum real_class class;
	bool is_negative;
	bool is_closer_below; /* to its neighbour there than to the one above */
	unsigned __int128 significand;
	int exponent;
};

struct real real_decode(const struct real_format *format, unsigned __int128 bits);

/* The fewest digits that read back as the same number: 0.1, 2.0, 1e+100; or inf, -inf, nan. */
void real_add(struct text *text, struct real real);
