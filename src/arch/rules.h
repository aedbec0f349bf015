/*
 * How to recover the caller's registers at one address. CFI, ARM's tables, known trampolines and
 * the reading of machine code all give their answer in this form.
 */
#pragma once

#include "arch/arch.h"

enum rule_kind {
	RULE_SAME,
	RULE_UNDEFINED,
	RULE_VALUE,	       /* base + offset */
	RULE_SAVED,	       /* in memory, at base + offset */
	RULE_VALUE_EXPRESSION, /* what the program gives */
	RULE_SAVED_EXPRESSION, /* in memory, where the program says */
};

/* As a rule's base: the canonical frame address (CFA), which is the caller's stack pointer. */
enum {
	RULE_BASE_CFA = ARCH_REGISTER_LIMIT
};

struct rule {
	enum rule_kind kind;
	unsigned base; /* a register's number, or RULE_BASE_CFA */
	int64_t offset;
	struct bytes program; /* a DWARF expression */
};

struct frame_rules {
	struct rule cfa; /* RULE_VALUE, RULE_SAVED or RULE_VALUE_EXPRESSION, if it is known */
	struct rule registers[ARCH_REGISTER_LIMIT];
	unsigned return_column; /* the register whose rule gives the address to go back to */
	bool is_signal;		/* the "caller" did not call: it was interrupted there */
};

static inline struct rule rule_value(unsigned base, int64_t offset)
{
	return (struct rule){ .kind = RULE_VALUE, .base = base, .offset = offset };
}

static inline struct rule rule_saved(unsigned base, int64_t offset)
{
	return (struct rule){ .kind = RULE_SAVED, .base = base, .offset = offset };
}
