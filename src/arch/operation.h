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
	MOVE_LIMIT = 17,	  /* ARM loads sixteen registers at once, and updates the base */
	MOVE_REGISTER_COUNT = 33, /* a move names only registers below this */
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

/* A file's contents by link-time address, since a decoder may look around an instruction. */
struct code_view {
	const struct arch *arch;
	bool big_endian; /* of its data */
	const void *file;
	struct bytes (*read)(const void *file, uint64_t address);
};

/* To the end of the segment; empty if there is none. */
static inline struct bytes code_view_at(const struct code_view *code, uint64_t address)
{
	return code->read(code->file, address);
}

struct operation_decoder {
	/* False where there is no instruction. Otherwise `position` passes over it. */
	bool (*decode)(const struct code_view *code, struct code_position *position,
		       struct operation *operation);
	/* Whether a call ends just before `position`. */
	bool (*follows_call)(const struct code_view *code, struct code_position position);
	uint64_t preserved; /* the registers that a call keeps, the stack pointer aside */

	/* The rest is optional. */

	/* Whether that call only gives the code its own address, and is decoded as no call. */
	bool (*follows_address_call)(const struct code_view *code, struct code_position position);
	/*
	 * Moves `position` back to the nearest instruction that saves the link register, if one is
	 * near. With `may_be_there`, the instruction at `position` itself counts.
	 */
	bool (*find_prologue)(const struct code_view *code, struct code_position *position,
			      bool may_be_there);
	/* A sample holds no status register, and a stripped file no mapping symbols. */
	bool (*looks_like_thumb)(const struct code_view *code, uint64_t address);
	unsigned thumb_frame_pointer;
};

static inline void operation_add(struct operation *operation, enum move_kind kind, unsigned number,
				 unsigned base, int64_t offset)
{
	operation->moves[operation->move_count++] =
		(struct move){ kind, number, base, (int32_t)offset };
}
