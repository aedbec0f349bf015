#include "unwind/trampoline.h"

#include <string.h>

static bool is_code_at(const struct object *object, uint64_t address, struct bytes code)
{
	struct bytes bytes = object_bytes_at(object, address);

	return bytes.size >= code.size && bytes.data[0] == code.data[0] &&
	       memcmp(bytes.data, code.data, code.size) == 0;
}

static void context_rules(const struct arch *arch, int64_t offset, struct frame_rules *rules)
{
	const uint8_t *numbers = arch->frames.signal_context;
	unsigned number = NO_REGISTER;

	*rules = (struct frame_rules){ .return_column = arch->program_counter, .is_signal = true };
	for (unsigned i = 0; number != arch->program_counter; i++, offset += arch->address_size) {
		number = numbers ? numbers[i] : i;
		if (number != NO_REGISTER)
			rules->registers[number] = rule_saved(arch->stack_pointer, offset);
	}
	rules->cfa = rules->registers[arch->stack_pointer];
}

/* How much of a trampoline may have run. Once all of it has, the thread is in the system call. */
static size_t furthest_into(const struct frame_point *point, struct bytes code)
{
	if (!point->is_interrupted || point->function.start == point->position.address)
		return 0;
	return code.size;
}

bool trampoline_signal_rules(const struct frame_point *point, struct frame_rules *rules)
{
	const struct arch *arch = point->code.arch;
	const struct signal_trampoline *known = arch->frames.signal_trampolines;

	for (; known && known->code.size; known++) {
		for (size_t done = 0; done <= furthest_into(point, known->code); done++) {
			int popped = known->pops_first && done ? (int)arch->address_size : 0;

			if (is_code_at(point->object, point->position.address - done,
				       known->code)) {
				context_rules(arch, known->registers_offset - popped, rules);
				return true;
			}
		}
	}
	return false;
}

void trampoline_vdso_signal_rules(const struct arch *arch, struct frame_rules *rules)
{
	context_rules(arch, arch->frames.signal_trampolines[0].registers_offset, rules);
}

bool trampoline_follows_clone(const struct frame_point *point)
{
	const struct bytes *code = point->code.arch->frames.clones;

	for (; point->is_interrupted && code && code->size; code++)
		if (is_code_at(point->object, point->position.address - code->size, *code))
			return true;
	return false;
}

bool trampoline_ends_thread(const struct frame_point *point)
{
	const struct bytes *code = point->code.arch->frames.thread_ends;

	for (; !point->is_interrupted && code && code->size; code++)
		if (is_code_at(point->object, point->position.address, *code))
			return true;
	return false;
}
