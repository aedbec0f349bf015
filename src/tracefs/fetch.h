/*
 * Values as the kernel's fetch arguments. Those can start from a register, a constant or a global,
 * follow pointers at fixed offsets, and keep some bits of the result. A value that needs any more
 * is refused, and never approximated.
 */
#pragma once

#include "ir/place.h"
#include "spec/spec.h"
#include "tracefs/target.h"
#include "types/type.h"

struct fetch_site {
	struct tracefs_target *target;
	struct expr_builder *builder;
	uint64_t address;
};

struct fetch_value {
	const struct type *type;
	const struct place *place;
	unsigned bit_size; /* 0 unless it is a bit field */
};

/* Sets the fetch and the type. Gives NULL, or the reason why that cannot be done. */
const char *fetch_value(const struct fetch_site *site, const struct fetch_value *value,
			const struct argument_spec *wanted, struct fetch_argument *argument);

/* Whether the expression is already in the kernel's own syntax, as +8(%di) and $stack0 are. */
bool fetch_is_raw(const struct syntax *expression);

/* As fetch_value(), for such an argument. */
const char *fetch_raw(const struct fetch_site *site, const struct argument_spec *wanted,
		      struct fetch_argument *argument);
