/* Calling conventions: where arguments are at a function's entry, and results at its return. */
#pragma once

#include "arch/arch.h"

/* How a value is divided among registers. */
enum convention_rules {
	RULES_WORDS,	  /* word by word into what registers there are, then onto the stack */
	RULES_EIGHTBYTES, /* System V for x86-64 */
	RULES_AAPCS64,
	RULES_GO, /* a register for each field */
};

struct register_list {
	unsigned numbers[16];
	size_t count;
};

#define REGISTER_LIST(...)                                                                         \
	{                                                                                          \
		{ __VA_ARGS__ }, ARRAY_LENGTH(((unsigned[]){ __VA_ARGS__ }))                       \
	}

struct convention {
	const struct arch *arch;
	enum convention_rules rules;
	struct register_list arguments, results; /* the general registers, in order */
	unsigned vector_count;			 /* of registers for floating-point arguments */
	unsigned stack_offset;	      /* of the first argument, from the stack pointer at entry */
	unsigned stack_alignment;     /* the most that an argument there gets */
	unsigned struct_result_limit; /* RULES_WORDS: a larger struct is returned in memory */

	/* The address for a result in memory comes here, rather than as the first argument. */
	bool has_result_register;
	unsigned result_register;
	bool returns_result_address; /* in the first of `results` */

	/* Attributes and flags that debug info does not record often choose another convention. */
	bool is_often_overridden;
};
