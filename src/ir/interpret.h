/* Evaluates a tree over captured registers and memory. The eBPF emitter must agree with this. */
#pragma once

#include "ir/expr.h"

/* What a tree is evaluated against. A callback that is NULL, or gives false, fails the read. */
struct machine {
	bool (*read_register)(const struct machine *self, unsigned number, uint64_t *value);
	bool (*read_memory)(const struct machine *self, enum address_space space, uint64_t address,
			    void *buffer, size_t size);
	bool (*read_context)(const struct machine *self, enum expr_context context,
			     uint64_t *value);
	uint64_t load_bias;
	const struct machine *at_entry; /* for EXPR_ENTRY; may be NULL */
};

enum outcome_status {
	OUTCOME_VALUE,
	OUTCOME_UNREADABLE, /* `value` is the address */
	OUTCOME_DIVISION_BY_ZERO,
	OUTCOME_UNAVAILABLE, /* see `reason` */
};

struct outcome {
	enum outcome_status status;
	uint64_t value;
	const char *reason;
};

struct outcome expr_interpret(const struct expr *expr, const struct machine *machine);
