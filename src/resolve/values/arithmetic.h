/* C's operators and conversions. */
#pragma once

#include "resolve/values/operand.h"

/* An operand with the text that it came from, for errors. */
struct term {
	struct operand operand;
	struct span span;
};

/* Not 0 where the term counts as true. */
MUST_CHECK struct error *arithmetic_truth(struct lowering *lowering, struct term term,
					  const struct expr **truth);

/* The value of an integer, a bool or an enum. */
MUST_CHECK struct error *arithmetic_integer(struct lowering *lowering, struct term term,
					    const struct expr **value);

/* An array or a function as a pointer; any other operand as its contents. */
struct operand arithmetic_decay(struct lowering *lowering, struct operand operand);

MUST_CHECK struct error *arithmetic_cast(struct lowering *lowering, struct term term,
					 const struct type *type, struct operand *result);

/* `-`, `+`, `~` and `!`. */
MUST_CHECK struct error *arithmetic_unary(struct lowering *lowering,
					  enum syntax_operation operation, struct term term,
					  struct operand *result);

/* Every binary operator, except on string literals. */
MUST_CHECK struct error *arithmetic_binary(struct lowering *lowering, const struct syntax *syntax,
					   struct term left, struct term right,
					   struct operand *result);

MUST_CHECK struct error *arithmetic_choose(struct lowering *lowering, const struct expr *condition,
					   struct term if_true, struct term if_false,
					   struct operand *result);

/* An int that is 0 or 1, from a tree that is. */
struct operand arithmetic_flag(struct lowering *lowering, const struct expr *flag);
