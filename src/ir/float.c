/*
 * The trees here have no comparisons or conditionals, only masks: each branch would multiply the
 * paths that the kernel's verifier walks.
 */
#include "ir/float.h"

/* A finite float is significand * 2^exponent. The flags are 0 or 1. */
struct unpacked {
	const struct expr *sign, *exponent, *significand;
	const struct expr *is_special; /* infinite or NaN */
	const struct expr *is_nan;
};

struct float_layout {
	unsigned fraction_bits, sign_bit;
	uint64_t bias, infinity;
};

static struct float_layout layout_of(unsigned size)
{
	if (size == 4)
		return (struct float_layout){ 23, 31, 127, UINT64_C(0xff) << 23 };
	return (struct float_layout){ 52, 63, 1023, UINT64_C(0x7ff) << 52 };
}

/* Shorthand that keeps the formulas readable. Each needs a `builder` in scope. */
#define NUMBER(constant) expr_constant(builder, (uint64_t)(constant))
#define ADD(a, b) expr_binary(builder, EXPR_ADD, a, b)
#define SUBTRACT(a, b) expr_binary(builder, EXPR_SUBTRACT, a, b)
#define MULTIPLY(a, b) expr_binary(builder, EXPR_MULTIPLY, a, b)
#define AND(a, b) expr_binary(builder, EXPR_AND, a, b)
#define OR(a, b) expr_binary(builder, EXPR_OR, a, b)
#define XOR(a, b) expr_binary(builder, EXPR_XOR, a, b)
#define LEFT(a, b) expr_binary(builder, EXPR_SHIFT_LEFT, a, b)
#define RIGHT(a, b) expr_binary(builder, EXPR_SHIFT_RIGHT_UNSIGNED, a, b)
#define NOT(flag) XOR(flag, NUMBER(1))
/* For operands whose difference cannot overflow. */
#define LESS(a, b) RIGHT(SUBTRACT(a, b), NUMBER(63))

static const struct expr *is_nonzero(struct expr_builder *builder, const struct expr *value)
{
	return RIGHT(OR(value, SUBTRACT(NUMBER(0), value)), NUMBER(63));
}

static const struct expr *choose(struct expr_builder *builder, const struct expr *flag,
				 const struct expr *if_set, const struct expr *if_clear)
{
	if (flag->kind == EXPR_CONSTANT)
		return flag->constant ? if_set : if_clear;
	return ADD(if_clear, MULTIPLY(SUBTRACT(if_set, if_clear), flag));
}

static const struct expr *negate_if(struct expr_builder *builder, const struct expr *flag,
				    const struct expr *value)
{
	return ADD(XOR(value, SUBTRACT(NUMBER(0), flag)), flag);
}

/* Shifts right by any count that is not negative, and sets the lowest bit if a 1 was lost. */
static const struct expr *shift_sticky(struct expr_builder *builder, const struct expr *value,
				       const struct expr *count)
{
	const struct expr *kept;

	count = choose(builder, LESS(count, NUMBER(63)), count, NUMBER(63));
	kept = RIGHT(value, count);
	return OR(kept, is_nonzero(builder, XOR(LEFT(kept, count), value)));
}

/* Moves the highest 1 of the significand, which is not above bit `top`, to that bit. */
static struct unpacked normalize(struct expr_builder *builder, struct unpacked number, unsigned top)
{
	const struct expr *count = NUMBER(0);

	/* Only the count is carried from step to step: eBPF has little room for values. */
	for (unsigned power = 6; power-- > 0;) {
		const struct expr *high =
			RIGHT(LEFT(number.significand, count), NUMBER(top + 1 - (1U << power)));

		count = ADD(count, LEFT(LESS(high, NUMBER(1)), NUMBER(power)));
	}
	number.significand = LEFT(number.significand, count);
	number.exponent = SUBTRACT(number.exponent, count);
	return number;
}

const struct expr *float_absolute(struct expr_builder *builder, const struct expr *value,
				  unsigned size)
{
	return expr_extend(builder, value, layout_of(size).sign_bit, false);
}

const struct expr *float_negate(struct expr_builder *builder, const struct expr *value,
				unsigned size)
{
	return XOR(value, NUMBER(UINT64_C(1) << layout_of(size).sign_bit));
}

static struct unpacked unpack(struct expr_builder *builder, const struct expr *value, unsigned size)
{
	struct float_layout layout = layout_of(size);
	const struct expr *magnitude = float_absolute(builder, value, size);
	const struct expr *field = RIGHT(magnitude, NUMBER(layout.fraction_bits));
	/* Subnormal numbers share the exponent of the smallest normal ones. */
	const struct expr *scale = SUBTRACT(field, LESS(NUMBER(0), field));

	return (struct unpacked){
		.sign = RIGHT(value, NUMBER(layout.sign_bit)),
		.exponent = ADD(scale, NUMBER(1 - layout.bias - layout.fraction_bits)),
		.significand = SUBTRACT(magnitude, LEFT(scale, NUMBER(layout.fraction_bits))),
		.is_special = LESS(NUMBER(layout.infinity - 1), magnitude),
		.is_nan = LESS(NUMBER(layout.infinity), magnitude),
	};
}

/* Rounds a number whose significand is below 2^63, and odd if it is inexact. */
static const struct expr *pack(struct expr_builder *builder, struct unpacked number, unsigned size)
{
	struct float_layout layout = layout_of(size);
	unsigned dropped = 62 - layout.fraction_bits;
	const struct expr *scale, *deficit, *bits, *overflows;

	number = normalize(builder, number, 62);
	scale = ADD(number.exponent, NUMBER(61 + layout.bias));
	deficit = MULTIPLY(SUBTRACT(NUMBER(0), scale), RIGHT(scale, NUMBER(63)));
	scale = MULTIPLY(ADD(scale, deficit), RIGHT(number.significand, NUMBER(62)));
	overflows = LESS(NUMBER(2 * layout.bias - 1), scale);

	bits = shift_sticky(builder, number.significand, deficit);
	bits = ADD(bits, expr_bits(builder, bits, dropped, 1, false));
	bits = RIGHT(ADD(bits, NUMBER((UINT64_C(1) << (dropped - 1)) - 1)), NUMBER(dropped));
	/* The leading 1, and any carry out of the rounding, add themselves to the exponent. */
	bits = ADD(bits, LEFT(scale, NUMBER(layout.fraction_bits)));
	bits = choose(builder, OR(overflows, OR(number.is_special, number.is_nan)),
		      NUMBER(layout.infinity), bits);
	bits = OR(bits, LEFT(number.is_nan, NUMBER(layout.fraction_bits - 1)));
	return OR(bits, LEFT(number.sign, NUMBER(layout.sign_bit)));
}

static const struct expr *add(struct expr_builder *builder, const struct expr *left,
			      const struct expr *right, unsigned size)
{
	const struct expr *guard = NUMBER(61 - layout_of(size).fraction_bits);
	const struct expr *swap =
		LESS(float_absolute(builder, left, size), float_absolute(builder, right, size));
	const struct expr *larger = choose(builder, swap, right, left);
	struct unpacked sum = unpack(builder, larger, size);
	struct unpacked small = unpack(builder, XOR(XOR(left, right), larger), size);
	const struct expr *opposed = XOR(sum.sign, small.sign);
	const struct expr *aligned = shift_sticky(builder, LEFT(small.significand, guard),
						  SUBTRACT(sum.exponent, small.exponent));

	sum.significand = ADD(LEFT(sum.significand, guard), negate_if(builder, opposed, aligned));
	sum.exponent = SUBTRACT(sum.exponent, guard);
	sum.sign = AND(sum.sign, OR(NOT(opposed), LESS(NUMBER(0), sum.significand)));
	sum.is_nan = OR(sum.is_nan, AND(small.is_special, opposed));
	return pack(builder, sum, size);
}

static const struct expr *multiply(struct expr_builder *builder, struct unpacked a,
				   struct unpacked b, unsigned size)
{
	const struct expr *a_high = RIGHT(a.significand, NUMBER(32));
	const struct expr *b_high = RIGHT(b.significand, NUMBER(32));
	const struct expr *a_low = expr_extend(builder, a.significand, 32, false);
	const struct expr *b_low = expr_extend(builder, b.significand, 32, false);
	const struct expr *low = MULTIPLY(a_low, b_low);
	const struct expr *middle =
		ADD(ADD(MULTIPLY(a_high, b_low), MULTIPLY(a_low, b_high)), RIGHT(low, NUMBER(32)));
	/* Of the 106 bits of the product, the lowest 44 only say whether it is exact. */
	const struct expr *inexact = is_nonzero(
		builder, LEFT(OR(LEFT(middle, NUMBER(20)), expr_extend(builder, low, 32, false)),
			      NUMBER(32)));
	struct unpacked product = {
		.sign = XOR(a.sign, b.sign),
		.exponent = ADD(ADD(a.exponent, b.exponent), NUMBER(44)),
		.significand = OR(
			ADD(LEFT(MULTIPLY(a_high, b_high), NUMBER(20)), RIGHT(middle, NUMBER(12))),
			inexact),
		.is_special = OR(a.is_special, b.is_special),
	};

	product.is_nan = OR(OR(a.is_nan, b.is_nan),
			    AND(product.is_special, LESS(product.significand, NUMBER(1))));
	return pack(builder, product, size);
}

/* Long division, in digits as wide as the room above a significand. */
static const struct expr *divide(struct expr_builder *builder, struct unpacked a, struct unpacked b,
				 unsigned size)
{
	enum {
		DIGITS = 6,
		DIGIT_BITS = 10
	};
	const struct expr *by_zero = LESS(b.significand, NUMBER(1));
	const struct expr *divisor = OR(b.significand, by_zero);
	const struct expr *rest = a.significand, *quotient = NUMBER(0);
	struct unpacked result = {
		.sign = XOR(a.sign, b.sign),
		.exponent = SUBTRACT(SUBTRACT(a.exponent, b.exponent), NUMBER(DIGITS * DIGIT_BITS)),
		.is_special = OR(a.is_special, by_zero),
		.is_nan = OR(OR(a.is_nan, b.is_nan),
			     OR(AND(a.is_special, b.is_special),
				AND(by_zero, LESS(a.significand, NUMBER(1))))),
	};

	for (int i = 0; i < DIGITS; i++) {
		rest = LEFT(rest, NUMBER(DIGIT_BITS));
		quotient = ADD(LEFT(quotient, NUMBER(DIGIT_BITS)),
			       expr_binary(builder, EXPR_DIVIDE_UNSIGNED, rest, divisor));
		rest = expr_binary(builder, EXPR_REMAINDER_UNSIGNED, rest, divisor);
	}
	result.significand = MULTIPLY(OR(quotient, LESS(NUMBER(0), rest)), NOT(b.is_special));
	return pack(builder, result, size);
}

/* Sign and magnitude as two's complement orders floats, and makes the two zeros equal. */
static const struct expr *compare(struct expr_builder *builder, enum expr_operator operation,
				  const struct expr *left, const struct expr *right, unsigned size)
{
	struct unpacked a = unpack(builder, left, size), b = unpack(builder, right, size);

	return AND(expr_binary(builder, operation,
			       negate_if(builder, a.sign, float_absolute(builder, left, size)),
			       negate_if(builder, b.sign, float_absolute(builder, right, size))),
		   NOT(OR(a.is_nan, b.is_nan)));
}

const struct expr *float_binary(struct expr_builder *builder, enum float_operator operation,
				const struct expr *left, const struct expr *right, unsigned size)
{
	switch (operation) {
	case FLOAT_ADD:
		return add(builder, left, right, size);
	case FLOAT_SUBTRACT:
		return add(builder, left, float_negate(builder, right, size), size);
	case FLOAT_MULTIPLY:
	case FLOAT_DIVIDE:
		return (operation == FLOAT_MULTIPLY ? multiply : divide)(
			builder, normalize(builder, unpack(builder, left, size), 52),
			normalize(builder, unpack(builder, right, size), 52), size);
	case FLOAT_EQUAL:
		return compare(builder, EXPR_EQUAL, left, right, size);
	case FLOAT_NOT_EQUAL:
		return NOT(compare(builder, EXPR_EQUAL, left, right, size));
	case FLOAT_LESS:
		return compare(builder, EXPR_LESS_SIGNED, left, right, size);
	case FLOAT_LESS_EQUAL:
		break;
	}
	return compare(builder, EXPR_LESS_EQUAL_SIGNED, left, right, size);
}

const struct expr *float_resize(struct expr_builder *builder, const struct expr *value,
				unsigned from_size, unsigned to_size)
{
	if (from_size == to_size)
		return value;
	return pack(builder, unpack(builder, value, from_size), to_size);
}

const struct expr *float_from_integer(struct expr_builder *builder, const struct expr *value,
				      bool is_signed, unsigned size)
{
	const struct expr *sign = is_signed ? RIGHT(value, NUMBER(63)) : NUMBER(0);
	const struct expr *magnitude = negate_if(builder, sign, value);
	const struct expr *is_huge = RIGHT(magnitude, NUMBER(63));
	struct unpacked number = {
		.sign = sign,
		.exponent = is_huge,
		.significand = OR(RIGHT(magnitude, is_huge), AND(magnitude, is_huge)),
		.is_special = NUMBER(0),
		.is_nan = NUMBER(0),
	};

	return pack(builder, number, size);
}

const struct expr *float_to_integer(struct expr_builder *builder, const struct expr *value,
				    unsigned size, unsigned bits, bool is_signed)
{
	unsigned room = 63 - layout_of(size).fraction_bits;
	struct unpacked number = unpack(builder, value, size);
	const struct expr *count = SUBTRACT(NUMBER(room), number.exponent);
	const struct expr *magnitude = MULTIPLY(
		RIGHT(LEFT(number.significand, NUMBER(room)), count), LESS(count, NUMBER(64)));
	const struct expr *largest =
		is_signed ? ADD(NUMBER(zero_extend(UINT64_MAX, bits - 1)), number.sign)
			  : MULTIPLY(NUMBER(zero_extend(UINT64_MAX, bits)), NOT(number.sign));
	const struct expr *fits =
		AND(LESS(NUMBER(-1), count),
		    expr_binary(builder, EXPR_LESS_EQUAL_UNSIGNED, magnitude, largest));

	return expr_conditional(
		builder, fits, negate_if(builder, number.sign, magnitude),
		expr_unavailable(builder, "the float does not fit the integer type"));
}
