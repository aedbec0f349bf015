/* Walks an expression's syntax. */
#pragma once

#include "resolve/values/arithmetic.h"

MUST_CHECK struct error *evaluate(struct lowering *lowering, const struct syntax *syntax,
				  struct term *term);

/*
 * Where the operand of $entry() is to be lowered. That is `lowering` itself if it already reads
 * everything at the entry, and NULL if the site is in an inlined copy or an unknown function.
 */
struct lowering *lowering_at_entry(struct lowering *lowering);
