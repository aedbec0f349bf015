/* The arithmetic of DWARF's stack machine, for the expression compiler. */
#pragma once

#include "ir/dwarf_expression.h"

/* The value is extended to 64 bits as its type says; a generic one is zero-extended. */
struct stack_entry {
	const struct expr *value;
	struct stack_type type;
};

/* Wraps `value` at the type's width. A type wider than a tree's 64 bits makes it unavailable. */
struct stack_entry stack_entry_make(struct expr_builder *builder, const struct expr *value,
				    struct stack_type type);

/* These take a DW_OP opcode. Their results still have to be wrapped. */
struct stack_entry stack_unary(struct expr_builder *builder, uint8_t opcode,
			       struct stack_entry entry);
const struct expr *stack_binary(struct expr_builder *builder, uint8_t opcode,
				struct stack_entry left, struct stack_entry right);

const struct expr *stack_convert(struct expr_builder *builder, struct stack_entry entry,
				 struct stack_type type);
