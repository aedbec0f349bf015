#include "ir/stack_arithmetic.h"

#include <dwarf.h>

#include "ir/float.h"

static const struct binary_rule {
	enum expr_operator if_signed, if_unsigned;
	bool generic_is_signed;
	bool swaps;
	bool takes_floats;
	enum float_operator if_float;
} binary_rules[] = {
	[DW_OP_plus] = { EXPR_ADD, EXPR_ADD, false, false, true, FLOAT_ADD },
	[DW_OP_minus] = { EXPR_SUBTRACT, EXPR_SUBTRACT, false, false, true, FLOAT_SUBTRACT },
	[DW_OP_mul] = { EXPR_MULTIPLY, EXPR_MULTIPLY, false, false, true, FLOAT_MULTIPLY },
	[DW_OP_div] = { EXPR_DIVIDE_SIGNED, EXPR_DIVIDE_UNSIGNED, true, false, true, FLOAT_DIVIDE },
	[DW_OP_mod] = { EXPR_REMAINDER_SIGNED, EXPR_REMAINDER_UNSIGNED, .takes_floats = false },
	[DW_OP_and] = { EXPR_AND, EXPR_AND, .takes_floats = false },
	[DW_OP_or] = { EXPR_OR, EXPR_OR, .takes_floats = false },
	[DW_OP_xor] = { EXPR_XOR, EXPR_XOR, .takes_floats = false },
	[DW_OP_eq] = { EXPR_EQUAL, EXPR_EQUAL, false, false, true, FLOAT_EQUAL },
	[DW_OP_ne] = { EXPR_NOT_EQUAL, EXPR_NOT_EQUAL, false, false, true, FLOAT_NOT_EQUAL },
	[DW_OP_lt] = { EXPR_LESS_SIGNED, EXPR_LESS_UNSIGNED, true, false, true, FLOAT_LESS },
	[DW_OP_gt] = { EXPR_LESS_SIGNED, EXPR_LESS_UNSIGNED, true, true, true, FLOAT_LESS },
	[DW_OP_le] = { EXPR_LESS_EQUAL_SIGNED, EXPR_LESS_EQUAL_UNSIGNED, true, false, true,
		       FLOAT_LESS_EQUAL },
	[DW_OP_ge] = { EXPR_LESS_EQUAL_SIGNED, EXPR_LESS_EQUAL_UNSIGNED, true, true, true,
		       FLOAT_LESS_EQUAL },
};

static const struct expr *mistyped(struct expr_builder *builder)
{
	return expr_unavailable(builder, "its DWARF location mixes types");
}

static const struct expr *extended(struct expr_builder *builder, struct stack_entry entry,
				   bool is_signed)
{
	return expr_extend(builder, entry.value, MIN(entry.type.bits ?: 8 * entry.type.size, 64),
			   is_signed);
}

struct stack_entry stack_entry_make(struct expr_builder *builder, const struct expr *value,
				    struct stack_type type)
{
	struct stack_entry entry = { value, type };

	if (value->kind == EXPR_UNAVAILABLE)
		return entry;
	if (type.size > 8 || (type.encoding == STACK_FLOAT && !float_size_is_supported(type.size)))
		entry.value = expr_unavailable(builder, "computed in a type that a probe lacks");
	/* Registers and addresses are as narrow as the target, which the builder cannot know. */
	else if (type.encoding != STACK_GENERIC ||
		 (value->kind != EXPR_REGISTER && value->kind != EXPR_ADDRESS))
		entry.value = extended(builder, entry, type.encoding == STACK_SIGNED);
	return entry;
}

/*
 * On a 64-bit target, gcc and clang divide and shift an `int` without extending its sign first, and
 * debuggers then print nonsense for a negative one. Nothing in the expression tells that from a
 * `long`, so a value that looks like such an `int`, or like a sum of a few, gives no result.
 */
static struct stack_entry unless_sign_is_lost(struct expr_builder *builder,
					      struct stack_entry entry)
{
	const struct expr *value = entry.value, *is_small, *is_large;
	bool is_shifted_up = value->kind == EXPR_BINARY && value->operation == EXPR_SHIFT_LEFT &&
			     value->operands[1]->constant >= 32;

	if (entry.type.encoding != STACK_GENERIC || entry.type.size < 8 || is_shifted_up ||
	    value->kind == EXPR_CONSTANT)
		return entry;
	is_small = expr_binary(builder, EXPR_EQUAL, value, expr_extend(builder, value, 32, true));
	is_large =
		expr_binary(builder, EXPR_NOT_EQUAL, value, expr_extend(builder, value, 40, true));
	entry.value = expr_conditional(
		builder, expr_binary(builder, EXPR_OR, is_small, is_large), value,
		expr_unavailable(builder, "its DWARF location may have lost a sign"));
	return entry;
}

struct stack_entry stack_unary(struct expr_builder *builder, uint8_t opcode,
			       struct stack_entry entry)
{
	const struct expr *zero = expr_constant(builder, 0);
	const struct expr *negated = expr_binary(builder, EXPR_SUBTRACT, zero, entry.value);

	if (opcode == DW_OP_not)
		entry.value = expr_binary_constant(builder, EXPR_XOR, entry.value, UINT64_MAX);
	else if (entry.type.encoding == STACK_FLOAT)
		entry.value = (opcode == DW_OP_neg ? float_negate : float_absolute)(
			builder, entry.value, entry.type.size);
	else if (opcode == DW_OP_neg)
		entry.value = negated;
	else if (entry.type.encoding != STACK_UNSIGNED)
		entry.value = expr_conditional(
			builder,
			expr_binary(builder, EXPR_LESS_SIGNED,
				    extended(builder, unless_sign_is_lost(builder, entry), true),
				    zero),
			negated, entry.value);
	return entry;
}

/* DWARF shifts every bit out, where a tree would take the count modulo 64. */
static const struct expr *shift(struct expr_builder *builder, uint8_t opcode,
				struct stack_entry left, const struct expr *count)
{
	const struct expr *value = extended(builder, left, opcode == DW_OP_shra);
	const struct expr *in_range = expr_binary_constant(builder, EXPR_LESS_UNSIGNED, count, 64);

	if (opcode == DW_OP_shra)
		return expr_binary(
			builder, EXPR_SHIFT_RIGHT_SIGNED, value,
			expr_conditional(builder, in_range, count, expr_constant(builder, 63)));
	return expr_conditional(
		builder, in_range,
		expr_binary(builder,
			    opcode == DW_OP_shl ? EXPR_SHIFT_LEFT : EXPR_SHIFT_RIGHT_UNSIGNED,
			    value, count),
		expr_constant(builder, 0));
}

const struct expr *stack_binary(struct expr_builder *builder, uint8_t opcode,
				struct stack_entry left, struct stack_entry right)
{
	const struct binary_rule *rule = &binary_rules[opcode];
	struct stack_entry first = rule->swaps ? right : left, second = rule->swaps ? left : right;
	enum stack_encoding encoding = left.type.encoding;

	if ((encoding == STACK_FLOAT) != (right.type.encoding == STACK_FLOAT))
		return mistyped(builder);
	if (encoding == STACK_FLOAT)
		return rule->takes_floats && left.type.size == right.type.size
			       ? float_binary(builder, rule->if_float, first.value, second.value,
					      left.type.size)
			       : mistyped(builder);
	if (opcode == DW_OP_div || opcode == DW_OP_mod || opcode == DW_OP_shra) {
		first = unless_sign_is_lost(builder, first);
		second = unless_sign_is_lost(builder, second);
	}
	if (opcode >= DW_OP_shl && opcode <= DW_OP_shra)
		return shift(builder, opcode, first, right.value);
	if (encoding == STACK_SIGNED || (encoding == STACK_GENERIC && rule->generic_is_signed))
		return expr_binary(builder, rule->if_signed, extended(builder, first, true),
				   extended(builder, second, true));
	return expr_binary(builder, rule->if_unsigned, first.value, second.value);
}

const struct expr *stack_convert(struct expr_builder *builder, struct stack_entry entry,
				 struct stack_type type)
{
	bool from_float = entry.type.encoding == STACK_FLOAT;

	if (from_float && type.encoding == STACK_FLOAT)
		return float_resize(builder, entry.value, entry.type.size, type.size);
	if (from_float)
		return float_to_integer(builder, entry.value, entry.type.size,
					8 * MIN(type.size, 8), type.encoding != STACK_UNSIGNED);
	if (type.encoding == STACK_FLOAT)
		return float_from_integer(builder, entry.value, entry.type.encoding == STACK_SIGNED,
					  type.size);
	return entry.value;
}
