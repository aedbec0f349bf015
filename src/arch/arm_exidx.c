/* .ARM.exidx and .ARM.extab, as the Exception Handling ABI for the Arm Architecture has them. */
#include "arch/arm.h"
#include "arch/rules.h"
#include "base/cursor.h"

enum {
	ENTRY_SIZE = 8,
	CANNOT_UNWIND = 1,
	OPCODE_FINISH = 0xb0,
	OPCODE_LIMIT = 3 + 4 * 255,
};

#define COMPACT_MODEL UINT32_C(0x80000000)

static struct cursor cursor_at(const struct code_view *code, uint64_t address)
{
	return cursor_over(code_view_at(code, address), code->big_endian);
}

static uint32_t word_at(const struct code_view *code, uint64_t address)
{
	struct cursor cursor = cursor_at(code, address);

	return cursor_u32(&cursor);
}

/* Where the 31-bit relative pointer at an address leads. */
static uint64_t follow_pointer(const struct code_view *code, uint64_t address)
{
	return zero_extend(address + (uint64_t)sign_extend(word_at(code, address), 31), 32);
}

/* The address of the word in which the function's description starts. */
static bool find_description(const struct code_view *code, struct range table, uint64_t address,
			     uint64_t *description, bool *is_inline)
{
	uint64_t low = 0, high = (table.end - table.start) / ENTRY_SIZE;
	uint32_t word;

	while (low < high) {
		uint64_t middle = low + (high - low) / 2;
		uint64_t start = follow_pointer(code, table.start + middle * ENTRY_SIZE);

		if ((start & ~UINT64_C(1)) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == 0)
		return false;
	*description = table.start + low * ENTRY_SIZE - 4;
	word = word_at(code, *description);
	*is_inline = word & COMPACT_MODEL;
	if (!*is_inline)
		*description = follow_pointer(code, *description);
	return word != CANNOT_UNWIND;
}

struct opcodes {
	uint8_t bytes[OPCODE_LIMIT];
	size_t count;
};

static void add_opcodes(struct opcodes *opcodes, uint32_t word, unsigned count)
{
	while (count--)
		opcodes->bytes[opcodes->count++] = (uint8_t)(word >> 8 * count);
}

static bool read_opcodes(const struct code_view *code, struct range table, uint64_t address,
			 struct opcodes *opcodes)
{
	struct cursor cursor;
	uint64_t description;
	unsigned extra_words = 0;
	uint32_t word;
	bool is_inline;

	if (!find_description(code, table, address, &description, &is_inline))
		return false;
	cursor = cursor_at(code, description);
	word = cursor_u32(&cursor);
	opcodes->count = 0;
	if (!(word & COMPACT_MODEL)) {
		/* It names a personality routine. Those of gcc and clang all go on like this. */
		word = cursor_u32(&cursor);
		extra_words = word >> 24;
		add_opcodes(opcodes, word, 3);
	} else if (bit_field(word, 24, 7) == 0) {
		add_opcodes(opcodes, word, 3);
	} else if (bit_field(word, 24, 7) <= 2 && !is_inline) {
		extra_words = bit_field(word, 16, 8);
		add_opcodes(opcodes, word, 2);
	} else {
		return false;
	}
	while (extra_words--)
		add_opcodes(opcodes, cursor_u32(&cursor), 4);
	return !cursor.failed;
}

/* The CFA's rule serves as the ABI's virtual stack pointer. */
static bool move_stack(struct frame_rules *rules, int64_t bytes)
{
	rules->cfa.offset += bytes;
	return rules->cfa.kind == RULE_VALUE;
}

static bool pop(struct frame_rules *rules, unsigned mask)
{
	for (unsigned number = 0; number <= ARM_PC; number++) {
		if (!bit_field(mask, number, 1))
			continue;
		rules->registers[number] = rule_saved(rules->cfa.base, rules->cfa.offset);
		if (!move_stack(rules, 4))
			return false;
	}
	if (bit_field(mask, ARM_SP, 1))
		rules->cfa = rules->registers[ARM_SP];
	if (bit_field(mask, ARM_PC, 1))
		rules->return_column = ARM_PC;
	return mask != 0;
}

static bool set_stack(struct frame_rules *rules, unsigned number)
{
	struct rule *source = &rules->registers[number];

	rules->cfa = source->kind == RULE_SAME ? rule_value(number, 0) : *source;
	return number != ARM_SP && number != ARM_PC;
}

static bool run_opcode(struct cursor *cursor, uint8_t opcode, struct frame_rules *rules)
{
	int64_t run = (opcode & 7) + 1;

	switch (opcode) {
	case 0x00 ... 0x3f:
		return move_stack(rules, 4 * opcode + 4);
	case 0x40 ... 0x7f:
		return move_stack(rules, -4 * (opcode & 0x3f) - 4);
	case 0x80 ... 0x8f:
		return pop(rules, ((opcode & 0xfU) << 8 | cursor_u8(cursor)) << 4);
	case 0x90 ... 0x9f:
		return set_stack(rules, opcode & 0xf);
	case 0xa0 ... 0xaf:
		return pop(rules, ((1U << run) - 1) << 4 | bit_field(opcode, 3, 1) << ARM_LR);
	case 0xb1:
		return pop(rules, cursor_u8(cursor) & 0xf);
	case 0xb2:
		return move_stack(rules, 0x204 + 4 * (int64_t)(uint32_t)cursor_uleb128(cursor));
	case 0xb3: /* vector registers, in the old form with a word of status */
		return move_stack(rules, 8 * (cursor_u8(cursor) & 0xf) + 12);
	case 0xb8 ... 0xbf:
		return move_stack(rules, 8 * run + 4);
	case 0xc6:
	case 0xc8:
	case 0xc9:
		return move_stack(rules, 8 * (cursor_u8(cursor) & 0xf) + 8);
	case 0xc0 ... 0xc5:
	case 0xd0 ... 0xd7:
		return move_stack(rules, 8 * run);
	default:
		return false;
	}
}

bool exidx_rules_at(const struct code_view *code, struct range table, uint64_t address,
		    struct frame_rules *rules)
{
	struct opcodes opcodes;
	struct cursor cursor;

	if (!read_opcodes(code, table, address, &opcodes))
		return false;
	cursor = cursor_over((struct bytes){ opcodes.bytes, opcodes.count }, false);
	*rules = (struct frame_rules){ .cfa = rule_value(ARM_SP, 0), .return_column = ARM_LR };
	while (cursor_left(&cursor)) {
		uint8_t opcode = cursor_u8(&cursor);

		if (opcode == OPCODE_FINISH)
			break;
		if (!run_opcode(&cursor, opcode, rules))
			return false;
	}
	return !cursor.failed;
}
