/* What a function's machine code does: where probes may go, and where calls end. */
#pragma once

#include "base/vector.h"
#include "ir/expr.h"
#include "object/object.h"

/* One function, decoded. */
struct code;

/* `ranges` hold all of its code, and `entry` is in one of them. */
MUST_CHECK struct error *code_decode(struct object *object, uint64_t entry,
				     const struct ranges *ranges, struct code **code);
void code_free(struct code *code);

/* An error, which names the nearest boundaries, unless an instruction starts at `address`. */
MUST_CHECK struct error *code_check_boundary(const struct code *code, uint64_t address);

/* Why the kernel cannot safely put a uprobe on the instruction at `address`; NULL if it can. */
const char *code_uprobe_obstacle(const struct code *code, uint64_t address);

/*
 * Where a probe meant for `address` is cheapest, or possible at all. It crosses only instructions
 * that touch no memory, cannot fault and write none of `registers` (a bit for each DWARF number).
 * It passes no branch, and stops short of any branch target and of any address above `last`. So
 * the result runs exactly when `address` does. It is `address` if nothing is gained.
 */
uint64_t code_slide(const struct code *code, uint64_t address, uint64_t registers, uint64_t last);

enum transfer_kind {
	TRANSFER_RETURN,
	TRANSFER_JUMP,		/* to `target` */
	TRANSFER_INDIRECT_JUMP, /* through a register or memory; a PLT entry is one too */
};

/* An instruction that sends control somewhere. The trees are evaluated just before it runs. */
struct transfer {
	enum transfer_kind kind;
	uint64_t address;
	uint64_t target;
	const struct expr *condition;	/* not 0 if it is taken; NULL if it always is */
	const struct expr *destination; /* of an indirect jump; NULL if it cannot be expressed */
};

struct transfers {
	VECTOR_OF(struct transfer);
};

/*
 * Appends, in the builder's arena, every instruction that can leave the function: returns, jumps
 * out of its ranges, and indirect jumps, but for those that provably go through a jump table.
 */
void code_exits(const struct code *code, struct expr_builder *builder, struct transfers *exits);

/* Appends the function's own direct jumps to `address`. */
void code_jumps_to(const struct code *code, struct expr_builder *builder, uint64_t address,
		   struct transfers *jumps);
