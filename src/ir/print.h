/* Trees as text, for the dump of a plan. */
#pragma once

#include "arch/arch.h"
#include "base/text.h"
#include "ir/expr.h"

void expr_print(struct text *text, const struct expr *expr, const struct arch *arch);
