/* What the decoders of ARM's two 32-bit instruction sets share. */
#pragma once

#include "unwind/operation.h"

enum {
	ARM_IP = 12,
	ARM_SP = 13,
	ARM_LR = 14,
	ARM_PC = 15,
};

/* How a load or a store finds its address. */
struct arm_addressing {
	unsigned base;
	int64_t offset;
	bool is_post_indexed; /* the offset applies only to what is written back */
	bool writes_back;
};

/* Each of these becomes a return or an indirect jump where its result is the program counter. */
void arm_clobber(struct operation *operation, unsigned number);
void arm_add(struct operation *operation, unsigned number, unsigned base, int64_t offset);
void arm_transfer(struct operation *operation, bool is_load, const unsigned *numbers, size_t count,
		  struct arm_addressing addressing);

/* These two classes have the same fields in both sets. */
void arm_read_multiple(uint32_t word, struct operation *operation);
void arm_read_coprocessor(uint32_t word, struct operation *operation);

bool thumb_decode(const struct object *object, struct code_position *position,
		  struct operation *operation);

/*
 * Whether the code at an address is Thumb, from its looks: a sample holds no status register, and
 * a stripped file no mapping symbols.
 */
bool arm_looks_like_thumb(const struct object *object, uint64_t address);

/*
 * Moves `position` back to the nearest instruction that saves the link register, if one is near.
 * With `may_be_there`, the instruction at `position` itself counts.
 */
bool arm_find_prologue(const struct object *object, struct code_position *position,
		       bool may_be_there);
