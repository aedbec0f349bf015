/* 32-bit x86, with the System V ABI. */
#include "arch/arch.h"

#include <elf.h>

#include "arch/convention.h"
#include "arch/instruction.h"

/* DWARF number, name, tracefs name, perf index, pt_regs offset. */
static const struct arch_register registers[] = {
	{ 0, "eax", "ax", 0, 24 },	 { 1, "ecx", "cx", 2, 4 },  { 2, "edx", "dx", 3, 8 },
	{ 3, "ebx", "bx", 1, 0 },	 { 4, "esp", "sp", 7, 60 }, { 5, "ebp", "bp", 6, 20 },
	{ 6, "esi", "si", 4, 12 },	 { 7, "edi", "di", 5, 16 }, { 8, "eip", "ip", 8, 48 },
	{ 9, "eflags", "flags", 9, 56 },
};

static const struct thread_abi thread_abi = {
	.table_offset = 4,
	/* mov 4(%eax), %eax; ret */
	.returns_argument = 0xc304408b,
};

static const struct convention convention = {
	.arch = &arch_i386,
	.rules = RULES_WORDS,
	.results = REGISTER_LIST(0, 2), /* eax, edx */
	.stack_offset = 4,
	.stack_alignment = 4,
	.returns_result_address = true,
	.is_often_overridden = true,
};

static const struct convention go_convention = {
	.arch = &arch_i386,
	.rules = RULES_GO,
	.stack_offset = 4,
	.stack_alignment = 4,
};

const struct arch arch_i386 = {
	.name = "i386",
	.elf_machine = EM_386,
	.address_size = 4,
	.char_is_signed = true,
	.long_double_size = 12,
	.has_x87 = true,
	.registers = registers,
	.register_count = ARRAY_LENGTH(registers),
	.program_counter = 8,
	.stack_pointer = 4,
	.frame_pointer = 5,
	.flags = 9,
	.return_address = 8,
	.call_pushes = 4,
	.vector_numbers = { 11, 37 },
	.thread_pointer_member = "thread.tls_array",
	.thread_pointer_is_segment = true,
	.instructions = &instructions_i386,
	.thread_abi = &thread_abi,
	.convention = &convention,
	.go_convention = &go_convention,
	.relocations = {
		.absolute = { { R_386_32, 4 } },
		.address = R_386_GLOB_DAT,
		.call = R_386_JMP_SLOT,
		.choice = R_386_IRELATIVE,
		.tls_offset = R_386_TLS_TPOFF,
		.tls_module = R_386_TLS_DTPMOD32,
		.tls_descriptor = R_386_TLS_DESC,
	},
};
