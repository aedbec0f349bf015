/* Tells from the code whether an argument or a result is really passed. */
#include "code/listing.h"

enum {
	/* How many instructions after a call are looked at, over all paths. */
	LOOK_AHEAD = 96,
	CALLER_LIMIT = 256,
};

/* Which of `registers` some path from `address` uses before it writes them. */
static uint64_t used_from(const struct code *code, uint64_t address, uint64_t registers,
			  unsigned *steps)
{
	struct instruction instruction;
	uint64_t used = 0;

	while (registers && ++*steps <= LOOK_AHEAD &&
	       code_instruction_at(code, address, &instruction)) {
		struct effects effects = code_effects_at(code, address);

		used |= effects.uses & registers;
		address = instruction_end(&instruction);
		if (instruction.flow == FLOW_NEXT)
			registers &= ~(used | effects.writes);
		else if (instruction.flow != FLOW_JUMP)
			break;
		else if (instruction.is_conditional)
			used |= used_from(code, instruction.target, registers & ~used, steps);
		else
			address = instruction.target;
	}
	return used;
}

/* gcc lets a caller keep a value of its own in a register that it knows to be left alone. */
static uint64_t clobbered(struct code *code)
{
	uint64_t registers = 0;

	code_list(code);
	if (code->has_call || code->jumps_out || code->branches_out || code->has_indirect_jump)
		return UINT64_MAX;
	FOR_EACH(line, &code->lines)
		registers |= code_effects_at(code, line->instruction.address).writes;
	return registers;
}

bool code_returns_in(struct code *code, uint64_t registers)
{
	uint64_t unproven = registers;
	unsigned callers = 0;

	if (!code->arch->instructions)
		return false;
	FOR_EACH(segment, object_segments(code->object)) {
		struct range left = { segment->address, segment->address + segment->file_size };
		struct instruction call;

		if (segment->type != PT_LOAD || !(segment->flags & PF_X))
			continue;
		while (unproven && callers < CALLER_LIMIT &&
		       code_next_branch(code, &left, code->entry, &call)) {
			if (call.flow != FLOW_CALL && code_contains(code, call.address))
				continue; /* a loop */
			callers++;
			if (call.flow == FLOW_CALL)
				unproven &= ~used_from(code, instruction_end(&call), unproven,
						       &(unsigned){ 0 });
		}
	}
	return callers == 0 || (!unproven && (clobbered(code) & registers) == registers);
}

bool code_takes_in(struct code *code, uint64_t registers)
{
	return used_from(code, code->entry, registers, &(unsigned){ 0 }) == registers;
}
