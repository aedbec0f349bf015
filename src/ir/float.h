/*
 * IEEE 754 arithmetic as integer trees, since eBPF has no floating point. A float is its raw bits,
 * zero-extended, and its `size` is 4 or 8. Results are rounded to nearest, ties to even, exactly as
 * the hardware does it, but for the sign and payload of a NaN.
 */
#pragma once

#include "ir/expr.h"

enum float_operator {
	FLOAT_ADD,
	FLOAT_SUBTRACT,
	FLOAT_MULTIPLY,
	FLOAT_DIVIDE,
	FLOAT_EQUAL, /* comparisons give 0 or 1 */
	FLOAT_NOT_EQUAL,
	FLOAT_LESS,
	FLOAT_LESS_EQUAL,
};

static inline bool float_size_is_supported(uint64_t size)
{
	return size == 4 || size == 8;
}

const struct expr *float_binary(struct expr_builder *builder, enum float_operator operation,
				const struct expr *left, const struct expr *right, unsigned size);
const struct expr *float_negate(struct expr_builder *builder, const struct expr *value,
				unsigned size);

/* Also 0 exactly where the float is a zero of either sign. */
const struct expr *float_absolute(struct expr_builder *builder, const struct expr *value,
				  unsigned size);

const struct expr *float_resize(struct expr_builder *builder, const struct expr *value,
				unsigned from_size, unsigned to_size);
const struct expr *float_from_integer(struct expr_builder *builder, const struct expr *value,
				      bool is_signed, unsigned size);

/* Truncates toward zero. Unavailable where the result does not fit, which C leaves undefined. */
const struct expr *float_to_integer(struct expr_builder *builder, const struct expr *value,
				    unsigned size, unsigned bits, bool is_signed);
