/* The canonical frame address as a tree, for a probe to evaluate. */
#pragma once

#include "ir/expr.h"

struct frame_table;

/* The CFA just before the instruction at a link-time address; unavailable where no CFI has it. */
const struct expr *frame_address_at(struct frame_table *table, struct expr_builder *builder,
				    uint64_t address);
