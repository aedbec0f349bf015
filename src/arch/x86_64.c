/* x86-64, with the System V ABI. */
#include "arch/arch.h"

#include <elf.h>

#include "arch/instruction.h"

/* DWARF number, name, tracefs name, perf index, pt_regs offset. */
static const struct arch_register registers[] = {
	{ 0, "rax", "ax", 0, 80 },    { 1, "rdx", "dx", 3, 96 },
	{ 2, "rcx", "cx", 2, 88 },    { 3, "rbx", "bx", 1, 40 },
	{ 4, "rsi", "si", 4, 104 },   { 5, "rdi", "di", 5, 112 },
	{ 6, "rbp", "bp", 6, 32 },    { 7, "rsp", "sp", 7, 152 },
	{ 8, "r8", "r8", 16, 72 },    { 9, "r9", "r9", 17, 64 },
	{ 10, "r10", "r10", 18, 56 }, { 11, "r11", "r11", 19, 48 },
	{ 12, "r12", "r12", 20, 24 }, { 13, "r13", "r13", 21, 16 },
	{ 14, "r14", "r14", 22, 8 },  { 15, "r15", "r15", 23, 0 },
	{ 16, "rip", "ip", 8, 128 },  { 49, "rflags", "flags", 9, 144 },
};

const struct arch arch_x86_64 = {
	.name = "x86_64",
	.elf_machine = EM_X86_64,
	.address_size = 8,
	.char_is_signed = true,
	.registers = registers,
	.register_count = ARRAY_LENGTH(registers),
	.program_counter = 16,
	.stack_pointer = 7,
	.frame_pointer = 6,
	.flags = 49,
	.return_address = 16,
	.call_pushes = 8,
	.vector_numbers = { 17, 49 },
	.goroutine = 14,
	.thread_pointer_member = "thread.fsbase",
	.instructions = &instructions_x86_64,
	.compat = &arch_i386,
	.compat_sign = { 136, 0xffff, 0x23 }, /* the code segment */
};
