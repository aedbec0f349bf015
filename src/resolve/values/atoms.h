/* The leaves of an expression: literals, names, registers, symbols and types. */
#pragma once

#include "resolve/values/operand.h"

/* An integer, a float or a string. */
struct operand atom_literal(struct lowering *lowering, const struct syntax *syntax);

/* A variable, as it is to be read at the lowering's moment. */
struct operand atom_variable(struct lowering *lowering, const struct variable *variable);

/* What the function declares, or its object has. Where there is nothing, the type is NULL. */
struct operand atom_local(struct lowering *lowering, const char *name);

/* Likewise, with globals, enumerators and functions. */
MUST_CHECK struct error *atom_find(struct lowering *lowering, const char *name,
				   struct operand *result);

/* The error for a name that atom_find() does not find. */
MUST_CHECK struct error *atom_explain(struct lowering *lowering, const struct syntax *syntax);

MUST_CHECK struct error *atom_register(struct lowering *lowering, const struct syntax *syntax,
				       struct operand *result);
MUST_CHECK struct error *atom_symbol(struct lowering *lowering, const struct syntax *syntax,
				     struct operand *result);
MUST_CHECK struct error *atom_type(struct lowering *lowering, const struct type_name *name,
				   const struct type **type);

/* Whether the lowering's trees run when a call ends, though its site is where the call began. */
static inline bool lowering_is_at_exit(const struct lowering *lowering)
{
	return lowering->moment == MOMENT_RETURN || lowering->moment == MOMENT_TAIL_CALL;
}
