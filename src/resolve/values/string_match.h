/* Compares a string in the target with a literal. */
#pragma once

#include "resolve/values/arithmetic.h"

/* Gives 1 where the term equals the literal, or matches it as a glob; else 0. */
MUST_CHECK struct error *string_match(struct lowering *lowering, struct term term,
				      const struct syntax *literal, bool is_glob,
				      const struct expr **matches);
