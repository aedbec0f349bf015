/* Generated programs as text, for --dump. */
#include <inttypes.h>

#include "backend/ebpf/compile.h"

#define HELPER_NAME(name) [BPF_FUNC_##name] = #name

static const char *const helper_names[] = { [HELPER_READ_ANYWHERE] = "read_anywhere",
					    [HELPER_READ_OWN_DATA] = "read_own_data",
					    [HELPER_COPY] = "copy",
					    [HELPER_THREAD_POINTER] = "thread_pointer",
					    [HELPER_OFF_STACK] = "off_stack",
					    __BPF_FUNC_MAPPER(HELPER_NAME) };

/* Both are indexed by the high half of the opcode. */
static const char *const alu_names[16] = { "+=",  "-=",	 "*=", "/=", "|=", "&=",  "<<=",
					   ">>=", "= -", "%=", "^=", "=",  "s>>=" };
static const char *const jump_names[16] = { NULL,  "==", ">",  ">=", "&",  "!=", "s>",
					    "s>=", NULL, NULL, "<",  "<=", "s<", "s<=" };

static void print_source(struct text *text, const struct bpf_insn *instruction, bool is_register)
{
	if (is_register)
		text_format(text, "r%d", instruction->src_reg);
	else
		text_format(text, "%" PRId32, instruction->imm);
}

static void print_memory(struct text *text, const struct bpf_insn *instruction, int base)
{
	static const int bits[] = { 32, 16, 8, 64 };

	text_format(text, "u%d[r%d%+d]", bits[BPF_SIZE(instruction->code) >> 3], base,
		    instruction->off);
}

static void print_wide(struct text *text, const struct compilation *compilation,
		       const struct bpf_insn *instruction)
{
	uint32_t low = (uint32_t)instruction[0].imm, high = (uint32_t)instruction[1].imm;

	text_format(text, "r%d = ", instruction->dst_reg);
	if (!instruction->src_reg)
		text_format(text, "0x%" PRIx64, (uint64_t)high << 32 | low);
	else if (instruction_loads_callback(instruction))
		text_format(text, "callback %+" PRId32, instruction->imm);
	else if (instruction->src_reg == BPF_PSEUDO_MAP_FD)
		text_format(text, "map %s", compilation->maps.items[low].name);
	else
		text_format(text, "&%s[%" PRIu32 "]", compilation->maps.items[low].name, high);
}

static void print_jump(struct text *text, const struct bpf_insn *instruction, size_t index)
{
	int operation = BPF_OP(instruction->code);

	if (instruction_calls_handler(instruction)) {
		text_format(text, "call handler %" PRId32, instruction->imm);
	} else if (operation == BPF_CALL && instruction->src_reg == BPF_PSEUDO_KFUNC_CALL) {
		text_format(text, "call kernel function %" PRId32, instruction->imm);
	} else if (operation == BPF_CALL) {
		text_format(text, "call %s", helper_names[instruction->imm]);
	} else if (operation == BPF_EXIT) {
		text_add(text, "exit");
	} else {
		if (operation != BPF_JA) {
			text_format(text, "if r%d %s ", instruction->dst_reg,
				    jump_names[operation >> 4]);
			print_source(text, instruction, BPF_SRC(instruction->code) == BPF_X);
			text_add_char(text, ' ');
		}
		text_format(text, "goto %td", (ptrdiff_t)index + 1 + instruction->off);
	}
}

static void print_store(struct text *text, const struct bpf_insn *instruction)
{
	print_memory(text, instruction, instruction->dst_reg);
	if (BPF_MODE(instruction->code) != BPF_ATOMIC)
		text_add(text, " = ");
	else if (instruction->imm == BPF_XCHG || instruction->imm == BPF_CMPXCHG)
		text_add(text, instruction->imm == BPF_XCHG ? " exchange " : " compare-exchange ");
	else
		text_add(text, instruction->imm & BPF_FETCH ? " fetch-add " : " atomic += ");
	print_source(text, instruction, BPF_CLASS(instruction->code) == BPF_STX);
}

static void print_alu(struct text *text, const struct bpf_insn *instruction)
{
	text_format(text, "r%d %s ", instruction->dst_reg,
		    alu_names[BPF_OP(instruction->code) >> 4]);
	if (BPF_OP(instruction->code) == BPF_NEG)
		text_format(text, "r%d", instruction->dst_reg);
	else
		print_source(text, instruction, BPF_SRC(instruction->code) == BPF_X);
}

static void print_program(struct text *text, const struct compilation *compilation,
			  const struct program *program)
{
	text_format(text, "program for %zu hooks in %s\n", program->attachments.count,
		    module_path(program->module));
	for (size_t i = 0; i < program->instructions.count; i++) {
		const struct bpf_insn *instruction = &program->instructions.items[i];

		text_format(text, "%6zu: ", i);
		switch (BPF_CLASS(instruction->code)) {
		case BPF_LD:
			print_wide(text, compilation, instruction);
			i++;
			break;
		case BPF_LDX:
			text_format(text, "r%d = ", instruction->dst_reg);
			print_memory(text, instruction, instruction->src_reg);
			break;
		case BPF_ST:
		case BPF_STX:
			print_store(text, instruction);
			break;
		case BPF_JMP:
			print_jump(text, instruction, i);
			break;
		default:
			print_alu(text, instruction);
		}
		text_add_char(text, '\n');
	}
}

void compilation_print(struct text *text, const struct compilation *compilation)
{
	FOR_EACH(program, &compilation->programs)
		print_program(text, compilation, program);
}
