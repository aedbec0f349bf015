/* One step up a stack: rules in the compact form that is cached by address, and their use. */
#pragma once

#include "arch/instruction.h"
#include "base/cursor.h"
#include "event/stack.h"
#include "ir/expr.h"
#include "unwind/rules.h"

enum step_kind {
	STEP_RULES,
	STEP_OUTERMOST,
	STEP_UNKNOWN,
	STEP_NO_CODE,	 /* unknown, because the code itself is not at hand */
	STEP_PLANTED,	 /* a return address at a function's start, as makecontext() leaves one */
	STEP_IMPOSSIBLE, /* a return address that follows no call */
};

struct step_rule {
	uint8_t number, kind, base;
	int32_t offset;
	const struct expr *expr;
};

/* All that nearly every frame needs: where the return address and the frame pointer are saved. */
struct shortcut {
	bool exists;
	int32_t return_offset, frame_pointer_offset; /* from the CFA; the second is 0 if unsaved */
	uint64_t lost;				     /* the registers that it does not restore */
};

struct step {
	enum step_kind kind;
	bool is_signal;	    /* the next frame was interrupted */
	bool is_inferred;   /* no table vouches for the rules at this very address */
	bool follows_clone; /* the rules are the parent's, and a new thread has no caller */
	uint8_t return_column, rule_count;
	struct shortcut shortcut;
	struct step_rule cfa;
	const struct step_rule *rules;
	uint64_t undefined; /* the registers that no rule restores */
};

/* The step lives in the builder's arena. */
struct step step_from_rules(const struct frame_rules *rules, const struct arch *arch,
			    struct expr_builder *builder);

/* A thread's state as a walk goes up its stack. */
struct walk {
	const struct arch *arch;
	uint64_t registers[ARCH_REGISTER_LIMIT + 1]; /* and the CFA, at RULE_BASE_CFA */
	uint64_t known;
	bool is_interrupted; /* else the program counter is a return address */

	struct bytes stack;
	uint64_t stack_start;
	bool big_endian;
	uint64_t code_mask; /* the bits of a return address that are not a signature */
};

/* A word of the copied stack. If it is not in the copy, `word` stays as it is. */
static inline __attribute__((always_inline)) bool walk_read(const struct walk *walk,
							    uint64_t address, uint64_t *word)
{
	uint64_t offset = address - walk->stack_start;
	struct cursor cursor = cursor_over(walk->stack, walk->big_endian);

	if (offset >= cursor.size || cursor.size - offset < walk->arch->address_size)
		return false;
	cursor.offset = offset;
	*word = walk->arch->address_size == 8 ? cursor_u64(&cursor) : cursor_u32(&cursor);
	return true;
}

/*
 * Turns the state into the caller's. If it cannot, `end` says why, and the state is spoilt.
 * `load_bias` is that of the frame's module.
 */
bool walk_step(struct walk *walk, const struct step *step, uint64_t load_bias, enum stack_end *end);

/*
 * The same, several times faster, but it forgets the other saved registers, which a rare frame
 * further up may need. False, with the state as it was, unless all is quite ordinary.
 */
static inline bool walk_take_shortcut(struct walk *walk, const struct step *step)
{
	const struct shortcut *shortcut = &step->shortcut;
	const struct arch *arch = walk->arch;
	uint64_t *registers = walk->registers;
	uint64_t cfa = registers[step->cfa.base] + (uint64_t)(int64_t)step->cfa.offset, target;

	if (!shortcut->exists || walk->is_interrupted ||
	    !(walk->known & register_bit(step->cfa.base)) ||
	    cfa <= registers[arch->stack_pointer] ||
	    !walk_read(walk, cfa + (uint64_t)(int64_t)shortcut->return_offset, &target) || !target)
		return false;
	if (shortcut->frame_pointer_offset) {
		if (!walk_read(walk, cfa + (uint64_t)(int64_t)shortcut->frame_pointer_offset,
			       &registers[arch->frame_pointer]))
			return false;
		walk->known |= register_bit(arch->frame_pointer);
	}
	walk->known &= ~shortcut->lost;
	registers[arch->stack_pointer] = cfa;
	registers[arch->program_counter] = target & walk->code_mask;
	return true;
}
