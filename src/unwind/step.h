/* One step up a stack: rules in the compact form that is cached by address, and their use. */
#pragma once

#include "arch/rules.h"
#include "base/table.h"
#include "event/stack.h"
#include "ir/expr.h"

enum frame_step_kind {
	UNWIND_RULES,
	UNWIND_OUTERMOST,
	UNWIND_UNKNOWN,
	UNWIND_NO_CODE,	   /* unknown, because the code itself is not at hand */
	UNWIND_PLANTED,	   /* a return address at a function's start, as makecontext() leaves one */
	UNWIND_IMPOSSIBLE, /* a return address that follows no call */
};

struct frame_step_rule {
	uint8_t number, kind, base;
	int32_t offset;
	const struct expr *expr;
};

/* All that nearly every frame needs: where the return address and the frame pointer are saved. */
struct shortcut {
	bool exists;
	bool is_from_frame_pointer; /* else the CFA is from the stack pointer */
	int32_t cfa_offset;
	/* How far below the CFA they are. The second is 0 if it is not saved. */
	uint32_t return_depth, frame_pointer_depth;
};

struct frame_step {
	struct shortcut shortcut;
	enum frame_step_kind kind;
	bool is_signal;	    /* the next frame was interrupted */
	bool is_inferred;   /* no table vouches for the rules at this very address */
	bool follows_clone; /* the rules are the parent's, and a new thread has no caller */
	uint8_t return_column, rule_count;
	struct frame_step_rule cfa;
	const struct frame_step_rule *rules;
	uint64_t undefined; /* the registers that no rule restores */
};

/* Where steps live. A program has many addresses but few different steps, so each is kept once. */
struct frame_steps {
	struct expr_builder builder; /* the owner sets its arena, which holds the steps too */
	struct table kept;
};

void frame_steps_free(struct frame_steps *steps);

const struct frame_step *frame_step_keep(struct frame_steps *steps, const struct frame_step *step);

/* What the step points to lives in `steps`. */
struct frame_step frame_step_from_rules(const struct frame_rules *rules, const struct arch *arch,
					struct frame_steps *steps);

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
bool walk_read(const struct walk *walk, uint64_t address, uint64_t *word);

/*
 * Turns the state into the caller's. If it cannot, `end` says why, and the state is spoilt.
 * `load_bias` is that of the frame's module.
 */
bool walk_step(struct walk *walk, const struct frame_step *step, uint64_t load_bias,
	       enum stack_end *end);
