/*
 * One descriptor per architecture, all compiled into every build and chosen from the file or the
 * sample. Registers are known everywhere by their DWARF numbers.
 */
#pragma once

#include "base/common.h"

/* Every general register's number is below this, so a set of them fits in a word. */
enum {
	ARCH_REGISTER_LIMIT = 64
};

struct arch_register {
	unsigned number;	  /* DWARF's, or a spare one where DWARF has none */
	const char *name;	  /* the assembler's */
	const char *tracefs_name; /* the kernel's */
	unsigned perf_index;	  /* its bit in a sample's register mask; 63 if never sampled */
	unsigned pt_regs_offset;  /* in a kernel of this same architecture */
};

struct arch {
	const char *name; /* as uname prints it */
	uint16_t elf_machine;
	unsigned address_size;
	bool char_is_signed;

	const struct arch_register *registers; /* the general ones: all that a probe can read */
	size_t register_count;
	unsigned program_counter, stack_pointer, frame_pointer, flags;
	unsigned return_address; /* the link register, or CFI's column for the pushed address */
	unsigned call_pushes;	 /* bytes; the CFA less the stack pointer at a function's entry */
	struct range vector_numbers; /* floating-point and vector registers */

	unsigned goroutine; /* where Go keeps the running goroutine; 0 if in no register */
	const char *thread_pointer_member; /* of the kernel's task_struct; may be NULL */
	bool thread_pointer_is_segment;	   /* that member is an x86 descriptor, whose base it is */

	const struct instruction_set *instructions; /* NULL where code cannot be decoded */
	const struct arch *compat; /* the 32-bit processes that this kernel also runs */
	/* A word of pt_regs that has `value` under `mask` if those are such a process's. */
	struct {
		unsigned offset;
		uint64_t mask, value;
	} compat_sign;
};

extern const struct arch arch_x86_64, arch_i386, arch_arm64, arch_arm;

/* These give NULL for what they do not know. */
const struct arch *arch_from_elf_machine(unsigned machine);
const struct arch *arch_from_name(const char *name);
const struct arch_register *arch_register_by_number(const struct arch *arch, unsigned number);
const struct arch_register *arch_register_by_name(const struct arch *arch, const char *name);

/* The architecture that this build runs on. It says nothing about any file. */
const struct arch *arch_host(void);

/* The register of `kernel` that holds register `number` of a `process`, or NULL. */
const struct arch_register *arch_register_in_kernel(const struct arch *process, unsigned number,
						    const struct arch *kernel);
