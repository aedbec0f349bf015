/*
 * What an instruction does to the general registers and the stack: just enough to follow a saved
 * register or a return address through a function that has no unwinding tables.
 */
#pragma once

#include "arch/instruction.h"

enum move_kind {
	MOVE_ADD,   /* number = base + offset */
	MOVE_LOAD,  /* number = the word at base + offset */
	MOVE_STORE, /* the word at base + offset = number, which may be NO_REGISTER */
};

struct move {
	enum move_kind kind;
	unsigned number, base;
	int32_t offset;
};

enum {
	MOVE_LIMIT = 17, /* ARM loads sixteen registers at once, and updates the base */
	CONDITION_ALWAYS = 14,
};

struct operation {
	/* Its size, flow and target, and whether it is a conditional jump. */
	struct instruction instruction;
	/* All moves read the registers as they were before it. A return moves to the counter. */
	struct move moves[MOVE_LIMIT];
	size_t move_count;
	uint64_t clobbers;  /* a bit for each register that changes in some other way */
	bool is_stub_jump;  /* an indirect jump as linkers write them, so never a switch */
	unsigned condition; /* ARM's code for when it runs; the lowest bit negates */
};

/* Where an instruction is. On 32-bit ARM, that is not enough to decode it. */
struct code_position {
	uint64_t address;
	bool is_thumb;
	uint8_t if_then; /* Thumb's ITSTATE */
};

struct object;

struct operation_decoder {
	/* False where there is no instruction. Otherwise `position` passes over it. */
	bool (*decode)(const struct object *object, struct code_position *position,
		       struct operation *operation);
	/* Whether a call ends just before `position`. */
	bool (*follows_call)(const struct object *object, struct code_position position);
	uint64_t preserved; /* the registers that a call keeps, the stack pointer aside */
};

extern const struct operation_decoder operations_x86_64, operations_i386, operations_arm64,
	operations_arm;

static inline void operation_add(struct operation *operation, enum move_kind kind, unsigned number,
				 unsigned base, int64_t offset)
{
	operation->moves[operation->move_count++] =
		(struct move){ kind, number, base, (int32_t)offset };
}
