#include "arch/convention.h"

#define REGISTERS(...)                                                                             \
	{                                                                                          \
		{ __VA_ARGS__ }, ARRAY_LENGTH(((unsigned[]){ __VA_ARGS__ }))                       \
	}

static const struct convention conventions[] = {
	{
		.arch = &arch_x86_64,
		.rules = RULES_EIGHTBYTES,
		.arguments = REGISTERS(5, 4, 1, 2, 8, 9), /* rdi, rsi, rdx, rcx, r8, r9 */
		.results = REGISTERS(0, 1),		  /* rax, rdx */
		.vector_count = 8,
		.stack_offset = 8,
		.stack_alignment = 64,
		.returns_result_address = true,
	},
	{
		.arch = &arch_i386,
		.rules = RULES_WORDS,
		.results = REGISTERS(0, 2), /* eax, edx */
		.stack_offset = 4,
		.stack_alignment = 4,
		.returns_result_address = true,
		.is_often_overridden = true,
	},
	{
		.arch = &arch_arm64,
		.rules = RULES_AAPCS64,
		.arguments = REGISTERS(0, 1, 2, 3, 4, 5, 6, 7),
		.results = REGISTERS(0, 1),
		.vector_count = 8,
		.stack_alignment = 16,
		.has_result_register = true,
		.result_register = 8,
	},
	{
		.arch = &arch_arm,
		.rules = RULES_WORDS,
		.arguments = REGISTERS(0, 1, 2, 3),
		.results = REGISTERS(0, 1),
		.vector_count = 8,
		.stack_alignment = 8,
		.struct_result_limit = 4,
	},
	{
		.arch = &arch_x86_64,
		.rules = RULES_GO,
		/* rax, rbx, rcx, rdi, rsi, r8 to r11 */
		.arguments = REGISTERS(0, 3, 2, 5, 4, 8, 9, 10, 11),
		.results = REGISTERS(0, 3, 2, 5, 4, 8, 9, 10, 11),
		.vector_count = 15,
		.stack_offset = 8,
		.stack_alignment = 8,
	},
	{
		.arch = &arch_arm64,
		.rules = RULES_GO,
		.arguments = REGISTERS(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15),
		.results = REGISTERS(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15),
		.vector_count = 16,
		.stack_offset = 8,
		.stack_alignment = 8,
	},
	{ .arch = &arch_i386, .rules = RULES_GO, .stack_offset = 4, .stack_alignment = 4 },
};

const struct convention *convention_of(const struct arch *arch, bool is_go)
{
	for (size_t i = 0; i < ARRAY_LENGTH(conventions); i++)
		if (conventions[i].arch == arch && (conventions[i].rules == RULES_GO) == is_go)
			return &conventions[i];
	return NULL;
}
