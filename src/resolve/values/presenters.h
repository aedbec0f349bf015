/* Library types as what they stand for: a std::string as its text, a Vec as its elements. */
#pragma once

#include "resolve/values/operand.h"

/*
 * Turns the operand into a counted array, an owning pointer or an optional. It stays as it is, and
 * the result is false, with --raw and wherever the debug info lacks the expected members.
 */
bool present(struct lowering *lowering, struct operand *operand);

/* The same for use in an expression: an optional becomes its value, unavailable where empty. */
struct operand present_contents(struct lowering *lowering, struct operand operand);
