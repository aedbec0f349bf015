/* How an assembler writes an operand, which is how an SDT marker describes an argument. */
#pragma once

#include "arch/arch.h"

enum operand_grammar {
	GRAMMAR_PARENTHESES, /* %REGISTER, $CONSTANT, DISPLACEMENT(%BASE,%INDEX,SCALE) */
	GRAMMAR_BRACKETS,    /* REGISTER, #CONSTANT, [BASE, OFFSET, EXTENSION SHIFT] */
};

/* What a name stands for. The size of the operand says how much of a register is meant. */
struct register_part {
	const struct arch_register *general; /* may be NULL */
	unsigned shift;			     /* of its lowest bit */
	bool is_vector, is_zero;
};

struct assembler_syntax {
	enum operand_grammar grammar;
	/* All zeros if `name`, which it may overwrite, is not a register's. */
	struct register_part (*find_register)(const struct arch *arch, char *name);
};
