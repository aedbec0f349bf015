#include "unwind/trampoline.h"

#include <string.h>

/* The DWARF numbers of the registers in each `struct sigcontext`, from the first general one. */
enum {
	SKIP = NO_REGISTER
};
static const uint8_t context_x86_64[] = {
	8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16
};
static const uint8_t context_i386[] = { 7, 6, 5, 4, 3, 2, 1, 0, SKIP, SKIP, 8 };

#define CODE(string)                                                                               \
	{                                                                                          \
		(const uint8_t *)(string), sizeof(string) - 1                                      \
	}

static const struct signal_trampoline {
	const struct arch *arch;
	struct bytes code;
	int registers_offset; /* from the stack pointer at the trampoline's start */
	bool pops_first;
} signal_trampolines[] = {
	{ &arch_arm64, CODE("\x68\x11\x80\xd2\x01\x00\x00\xd4"), 312, false },
	{ &arch_x86_64, CODE("\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"), 40, false },
	{ &arch_x86_64, CODE("\xb8\x0f\x00\x00\x00\x0f\x05"), 40, false },
	/* The 32-bit kernels have two layouts: sigreturn's, then rt_sigreturn's. */
	{ &arch_i386, CODE("\x58\xb8\x77\x00\x00\x00\xcd\x80"), 20, true },
	{ &arch_i386, CODE("\xb8\xad\x00\x00\x00\xcd\x80"), 176, false },
	/* Each in A32, in wide Thumb and in narrow Thumb. */
	{ &arch_arm, CODE("\x77\x70\xa0\xe3\x00\x00\x00\xef"), 32, false },
	{ &arch_arm, CODE("\x4f\xf0\x77\x07\x00\xdf"), 32, false },
	{ &arch_arm, CODE("\x77\x27\x00\xdf"), 32, false },
	{ &arch_arm, CODE("\xad\x70\xa0\xe3\x00\x00\x00\xef"), 160, false },
	{ &arch_arm, CODE("\x4f\xf0\xad\x07\x00\xdf"), 160, false },
	{ &arch_arm, CODE("\xad\x27\x00\xdf"), 160, false },
};

struct sequence {
	const struct arch *arch;
	struct bytes code;
};

/* The system calls clone and clone3. */
static const struct sequence clones[] = {
	{ &arch_x86_64, CODE("\xb8\x38\x00\x00\x00\x0f\x05") },
	{ &arch_x86_64, CODE("\xb8\xb3\x01\x00\x00\x0f\x05") },
	{ &arch_i386, CODE("\xb8\x78\x00\x00\x00\xcd\x80") },
	{ &arch_i386, CODE("\xb8\xb3\x01\x00\x00\xcd\x80") },
	{ &arch_arm64, CODE("\x88\x1b\x80\xd2\x01\x00\x00\xd4") },
	{ &arch_arm64, CODE("\x68\x36\x80\xd2\x01\x00\x00\xd4") },
	{ &arch_arm, CODE("\x78\x70\xa0\xe3\x00\x00\x00\xef") },
	{ &arch_arm, CODE("\x4f\xf0\x78\x07\x00\xdf") },
};

/* The exit system call, as glibc and musl write it after the call of a thread's function. */
static const struct sequence thread_ends[] = {
	{ &arch_x86_64, CODE("\x89\xc7\x31\xc0\xb0\x3c\x0f\x05") },
	{ &arch_i386, CODE("\x89\xc3\x31\xc0\x40\xcd\x80") },
	{ &arch_arm64, CODE("\xa8\x0b\x80\xd2\x01\x00\x00\xd4") },
	{ &arch_arm, CODE("\x01\x70\xa0\xe3\x00\x00\x00\xef") },
	{ &arch_arm, CODE("\x4f\xf0\x01\x07\x00\xdf") },
	{ &arch_arm, CODE("\x01\x27\x00\xdf") },
};

static bool is_code_at(const struct object *object, uint64_t address, struct bytes code)
{
	struct bytes bytes = object_bytes_at(object, address);

	return bytes.size >= code.size && bytes.data[0] == code.data[0] &&
	       memcmp(bytes.data, code.data, code.size) == 0;
}

static void context_rules(const struct arch *arch, int64_t offset, struct frame_rules *rules)
{
	/* Both ARMs keep their registers in DWARF's order, up to the program counter. */
	const uint8_t *numbers = arch == &arch_x86_64 ? context_x86_64
				 : arch == &arch_i386 ? context_i386
						      : NULL;
	unsigned number = SKIP;

	*rules = (struct frame_rules){ .return_column = arch->program_counter, .is_signal = true };
	for (unsigned i = 0; number != arch->program_counter; i++, offset += arch->address_size) {
		number = numbers ? numbers[i] : i;
		if (number != SKIP)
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
	const struct arch *arch = object_arch(point->object);

	for (size_t i = 0; i < ARRAY_LENGTH(signal_trampolines); i++) {
		const struct signal_trampoline *known = &signal_trampolines[i];

		if (known->arch != arch)
			continue;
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

void trampoline_arm64_signal_rules(struct frame_rules *rules)
{
	context_rules(&arch_arm64, signal_trampolines[0].registers_offset, rules);
}

bool trampoline_follows_clone(const struct frame_point *point)
{
	for (size_t i = 0; i < ARRAY_LENGTH(clones) && point->is_interrupted; i++)
		if (clones[i].arch == object_arch(point->object) &&
		    is_code_at(point->object, point->position.address - clones[i].code.size,
			       clones[i].code))
			return true;
	return false;
}

bool trampoline_ends_thread(const struct frame_point *point)
{
	for (size_t i = 0; i < ARRAY_LENGTH(thread_ends) && !point->is_interrupted; i++)
		if (thread_ends[i].arch == object_arch(point->object) &&
		    is_code_at(point->object, point->position.address, thread_ends[i].code))
			return true;
	return false;
}
