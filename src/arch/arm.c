/* 32-bit ARM and Thumb, with AAPCS. */
#include "arch/arch.h"

#include <elf.h>

#include "arch/convention.h"

/* DWARF number, name, tracefs name, perf index, pt_regs offset. */
static const struct arch_register registers[] = {
	{ 0, "r0", "r0", 0, 0 },     { 1, "r1", "r1", 1, 4 },	     { 2, "r2", "r2", 2, 8 },
	{ 3, "r3", "r3", 3, 12 },    { 4, "r4", "r4", 4, 16 },	     { 5, "r5", "r5", 5, 20 },
	{ 6, "r6", "r6", 6, 24 },    { 7, "r7", "r7", 7, 28 },	     { 8, "r8", "r8", 8, 32 },
	{ 9, "r9", "r9", 9, 36 },    { 10, "r10", "r10", 10, 40 },   { 11, "r11", "fp", 11, 44 },
	{ 12, "r12", "ip", 12, 48 }, { 13, "r13", "sp", 13, 52 },    { 14, "r14", "lr", 14, 56 },
	{ 15, "r15", "pc", 15, 60 }, { 16, "cpsr", "cpsr", 63, 64 },
};

static const struct convention convention = {
	.arch = &arch_arm,
	.rules = RULES_WORDS,
	.arguments = REGISTER_LIST(0, 1, 2, 3),
	.results = REGISTER_LIST(0, 1),
	.vector_count = 8,
	.stack_alignment = 8,
	.struct_result_limit = 4,
};

const struct arch arch_arm = {
	.name = "arm",
	.elf_machine = EM_ARM,
	.address_size = 4,
	.char_is_signed = false,
	.long_double_size = 8,
	.has_thumb = true,
	.registers = registers,
	.register_count = ARRAY_LENGTH(registers),
	.program_counter = 15,
	.stack_pointer = 13,
	.frame_pointer = 11,
	.flags = 16,
	.return_address = 14,
	.call_pushes = 0,
	.vector_numbers = { 64, 288 },
	.convention = &convention,
	.relocations = {
		.absolute = { { R_ARM_ABS32, 4 } },
		.address = R_ARM_GLOB_DAT,
		.call = R_ARM_JUMP_SLOT,
		.choice = R_ARM_IRELATIVE,
		.tls_offset = R_ARM_TLS_TPOFF32,
		.tls_module = R_ARM_TLS_DTPMOD32,
		.tls_descriptor = R_ARM_TLS_DESC,
	},
};
