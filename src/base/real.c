/*
 * Steele and White's free-format method, in exact integers: the number is value/scale, its
 * neighbours are twice `below` and `above` away, and digits come until they could mean no other.
 */
#include "base/real.h"

#include <stdlib.h>

const struct real_format real_half = { 5, 10, false }, real_single = { 8, 23, false },
			 real_double = { 11, 52, false }, real_x87 = { 15, 63, true },
			 real_quadruple = { 15, 112, false };

enum {
	LIMB_LIMIT = 264, /* the smallest quadruple is 2^-16494 */
	DIGIT_LIMIT = 40,
	/* Where the decimal point may be before an exponent is used. */
	LEAST_PLAIN_POINT = -4,
	MOST_PLAIN_POINT = 17,
};

struct big {
	size_t count; /* the last limb is not zero */
	uint64_t limbs[LIMB_LIMIT];
};

struct fraction {
	struct big value, scale, below, above;
	bool owns_halfway; /* reading rounds a tie to the even neighbour */
};

static void big_multiply(struct big *big, uint64_t factor)
{
	unsigned __int128 carry = 0;

	for (size_t i = 0; i < big->count; i++, carry >>= 64) {
		carry += (unsigned __int128)big->limbs[i] * factor;
		big->limbs[i] = (uint64_t)carry;
	}
	if (carry)
		big->limbs[big->count++] = (uint64_t)carry;
}

/* number * 2^shift */
static void big_set(struct big *big, unsigned __int128 number, unsigned shift)
{
	big->count = shift / 64;
	memset(big->limbs, 0, big->count * sizeof(*big->limbs));
	for (; number; number >>= 64)
		big->limbs[big->count++] = (uint64_t)number;
	big_multiply(big, UINT64_C(1) << shift % 64);
}

static void big_multiply_by_tens(struct big *big, unsigned tens)
{
	while (tens) {
		uint64_t factor = 1;

		for (; tens && factor <= UINT64_MAX / 10; tens--)
			factor *= 10;
		big_multiply(big, factor);
	}
}

static uint64_t limb(const struct big *big, size_t index)
{
	return index < big->count ? big->limbs[index] : 0;
}

static int big_compare(const struct big *a, const struct big *b)
{
	for (size_t i = MAX(a->count, b->count); i-- > 0;)
		if (limb(a, i) != limb(b, i))
			return COMPARE(limb(a, i), limb(b, i));
	return 0;
}

/* Compares a + b with c. */
static int big_compare_sum(const struct big *a, const struct big *b, const struct big *c)
{
	size_t count = MAX(MAX(a->count, b->count), c->count);
	bool differs = false;
	__int128 carry = 0;

	for (size_t i = 0; i < count; i++, carry >>= 64) {
		carry += (__int128)limb(a, i) + limb(b, i) - limb(c, i);
		differs |= (uint64_t)carry != 0;
	}
	return carry ? COMPARE(carry, 0) : differs;
}

static void big_subtract(struct big *a, const struct big *b)
{
	__int128 carry = 0;

	for (size_t i = 0; i < a->count; i++, carry >>= 64) {
		carry += (__int128)a->limbs[i] - limb(b, i);
		a->limbs[i] = (uint64_t)carry;
	}
	while (a->count && !a->limbs[a->count - 1])
		a->count--;
}

static void shift_point(struct fraction *fraction, unsigned places)
{
	big_multiply_by_tens(&fraction->value, places);
	big_multiply_by_tens(&fraction->below, places);
	big_multiply_by_tens(&fraction->above, places);
}

static bool may_round_up(const struct fraction *fraction)
{
	return big_compare_sum(&fraction->value, &fraction->above, &fraction->scale) >=
	       !fraction->owns_halfway;
}

/* Brings the fraction just below 1, and returns the power of ten that was taken out. */
static int start_fraction(struct fraction *fraction, struct real real)
{
	unsigned up = (unsigned)MAX(real.exponent, 0), down = (unsigned)MAX(-real.exponent, 0);
	uint64_t high = real.significand >> 64;
	int top_bit = high ? 127 - __builtin_clzll(high) : 63 - __builtin_clzll(real.significand);
	int point = (int)((top_bit + real.exponent) * 0.30103) - 1; /* log10(2); never too large */

	big_set(&fraction->value, real.significand, up + 2);
	big_set(&fraction->scale, 1, down + 2);
	big_set(&fraction->above, 2, up);
	big_set(&fraction->below, real.is_closer_below ? 1 : 2, up);
	fraction->owns_halfway = real.significand % 2 == 0;
	if (point < 0)
		shift_point(fraction, (unsigned)-point);
	else
		big_multiply_by_tens(&fraction->scale, (unsigned)point);
	for (; may_round_up(fraction); point++)
		big_multiply(&fraction->scale, 10);
	return point;
}

static size_t make_digits(struct fraction *fraction, char *digits)
{
	for (size_t count = 1;; count++) {
		char digit = '0';
		bool down, up;

		shift_point(fraction, 1);
		for (; big_compare(&fraction->value, &fraction->scale) >= 0; digit++)
			big_subtract(&fraction->value, &fraction->scale);
		down = big_compare(&fraction->value, &fraction->below) < fraction->owns_halfway;
		up = may_round_up(fraction);
		if (down && up)
			up = big_compare_sum(&fraction->value, &fraction->value,
					     &fraction->scale) >= (digit % 2 == 0);
		digits[count - 1] = (char)(digit + up);
		if (down || up)
			return count;
	}
}

/* The number is 0.DIGITS * 10^point. */
static void add_digits(struct text *text, const char *digits, size_t count, int point)
{
	size_t whole = (size_t)MAX(point, 0);

	if (point < LEAST_PLAIN_POINT || point > MOST_PLAIN_POINT) {
		text_add_char(text, digits[0]);
		text_add(text, count > 1 ? "." : "");
		text_add_bytes(text, digits + 1, count - 1);
		text_add(text, point > 0 ? "e+" : "e-");
		text_add_padded(text, (uint64_t)abs(point - 1), 2, '0');
	} else if (whole >= count) {
		text_add_bytes(text, digits, count);
		text_add_repeated(text, '0', whole - count);
		text_add(text, ".0");
	} else {
		text_add_bytes(text, digits, whole);
		text_add(text, whole ? "." : "0.");
		text_add_repeated(text, '0', (size_t)MAX(-point, 0));
		text_add_bytes(text, digits + whole, count - whole);
	}
}

void real_add(struct text *text, struct real real)
{
	struct fraction fraction;
	char digits[DIGIT_LIMIT];
	int point;

	if (real.is_negative && real.class != REAL_NAN)
		text_add_char(text, '-');
	if (real.class != REAL_FINITE) {
		text_add(text, real.class == REAL_NAN ? "nan" : "inf");
	} else if (!real.significand) {
		text_add(text, "0.0");
	} else {
		point = start_fraction(&fraction, real);
		add_digits(text, digits, make_digits(&fraction, digits), point);
	}
}

struct real real_decode(const struct real_format *format, unsigned __int128 bits)
{
	unsigned __int128 leading_bit = (unsigned __int128)1 << format->fraction_bits;
	unsigned __int128 fraction = bits & (leading_bit - 1);
	unsigned top = (unsigned)(bits >> (format->fraction_bits + format->stores_leading_bit));
	int most = (1 << format->exponent_bits) - 1, biased = (int)top & most;
	bool leads = format->stores_leading_bit ? (bits & leading_bit) != 0 : biased != 0;
	struct real real = {
		.is_negative = top >> format->exponent_bits & 1,
		.is_closer_below = !fraction && biased > 1,
		.significand = leads ? fraction | leading_bit : fraction,
		.exponent = MAX(biased, 1) - most / 2 - (int)format->fraction_bits,
	};

	if (biased && !leads) /* the x87 itself takes these for no number */
		real.class = REAL_NAN;
	else if (biased == most)
		real.class = fraction ? REAL_NAN : REAL_INFINITE;
	return real;
}
