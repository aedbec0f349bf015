/* The shapes of types whose bytes are all there is to show. */
#pragma once

#include "resolve/values/operand.h"

/*
 * NULL for a type that needs more than one read, or a cut: one that holds a string pointer, a
 * library type, an enum with data, or an array beyond the limits.
 */
const struct shape *plain_shape(struct lowering *lowering, const struct type *type);

/* The same for bytes that are all at hand: no array is cut, and no pointer is followed. */
const struct shape *data_shape(struct expr_builder *builder, const struct arch *arch,
			       const struct type *type);

const struct shape *shape_new(struct lowering *lowering, struct shape shape);
