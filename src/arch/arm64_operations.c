/* What A64 instructions do to the general registers, by their classes in the manual. */
#include "arch/arm64.h"
#include "base/cursor.h"

enum {
	WORD_SIZE = 8,
};

static void clobber(struct operation *operation, unsigned number)
{
	if (number != STACK_OR_ZERO)
		operation->clobbers |= register_bit(number);
}

/* Only a whole general register can hold an address. */
static void transfer(struct operation *operation, bool is_load, bool is_word, unsigned number,
		     unsigned base, int64_t offset)
{
	if (is_word && number != STACK_OR_ZERO)
		operation_add(operation, is_load ? MOVE_LOAD : MOVE_STORE, number, base, offset);
	else if (is_load)
		clobber(operation, number);
}

static void read_pair(uint32_t word, struct operation *operation)
{
	unsigned size_code = bit_field(word, 30, 2), mode = bit_field(word, 23, 2);
	unsigned base = bit_field(word, 5, 5);
	bool is_vector = bit_field(word, 26, 1), is_load = bit_field(word, 22, 1);
	int64_t size = 4 << (is_vector ? size_code : size_code >> 1);
	int64_t offset = sign_extend(word >> 15, 7) * size, first = mode == 1 ? 0 : offset;

	if (!is_vector) {
		transfer(operation, is_load, size == WORD_SIZE, bit_field(word, 0, 5), base, first);
		transfer(operation, is_load, size == WORD_SIZE, bit_field(word, 10, 5), base,
			 first + size);
	}
	if (mode & 1)
		operation_add(operation, MOVE_ADD, base, base, offset);
}

static void read_single(uint32_t word, struct operation *operation)
{
	unsigned base = bit_field(word, 5, 5), number = bit_field(word, 0, 5);
	unsigned mode = bit_field(word, 10, 2), kind = bit_field(word, 22, 2);
	bool is_vector = bit_field(word, 26, 1), is_wide = bit_field(word, 30, 2) == 3;
	int64_t offset = sign_extend(word >> 12, 9);

	if (is_wide && kind == 2) /* a prefetch */
		return;
	if (bit_field(word, 24, 1)) {
		offset = (int64_t)bit_field(word, 10, 12) * WORD_SIZE;
		mode = 0;
	} else if (bit_field(word, 21, 1)) { /* indexed by a register, or atomic */
		if (!is_vector && (kind || mode == 0))
			clobber(operation, number);
		return;
	}
	if (!is_vector)
		transfer(operation, kind, is_wide, number, base, mode == 1 ? 0 : offset);
	if (mode & 1)
		operation_add(operation, MOVE_ADD, base, base, offset);
}

static void read_memory_access(uint32_t word, struct operation *operation)
{
	bool is_vector = bit_field(word, 26, 1);

	if ((word & 0x3a000000) == 0x28000000) {
		read_pair(word, operation);
	} else if ((word & 0x3a000000) == 0x38000000) {
		read_single(word, operation);
	} else if ((word & 0xbe800000) == 0x0c800000) { /* vector structures, with write-back */
		operation->clobbers = register_bit(bit_field(word, 5, 5));
	} else if ((word & 0x3f000000) == 0x08000000) { /* exclusive and ordered */
		clobber(operation, bit_field(word, 16, 5));
		if (bit_field(word, 22, 1))
			clobber(operation, bit_field(word, 0, 5));
	} else if (!is_vector) {
		clobber(operation, bit_field(word, 0, 5));
	}
}

/* Whether a floating-point, vector or system instruction has a general register as its result. */
static bool writes_general_register(uint32_t word)
{
	if ((word & 0x5f20fc00) == 0x1e200000) /* conversions, but for those from an integer */
		return !bit_field(word, 17, 1) || bit_field(word, 16, 3) == 6;
	return (word & 0xbfe0ec00) == 0x0e002c00 || /* smov, umov */
	       (word & 0xffe00000) == 0xd5200000 || /* mrs */
	       (word & 0x0e000000) == 0x0a000000;   /* any arithmetic on registers */
}

static void read_moves(struct bytes bytes, uint32_t word, struct operation *operation)
{
	unsigned result = bit_field(word, 0, 5), source = bit_field(word, 5, 5);
	struct effects effects = arm64_instructions.describe(bytes, operation->instruction.address);

	if ((word & 0xbf800000) == 0x91000000) { /* add and sub, with a constant */
		int64_t constant = (int64_t)bit_field(word, 10, 12) << 12 * bit_field(word, 22, 1);

		operation_add(operation, MOVE_ADD, result, source,
			      bit_field(word, 30, 1) ? -constant : constant);
	} else if ((word & 0xffe0ffe0) == 0xaa0003e0 && result != STACK_OR_ZERO &&
		   bit_field(word, 16, 5) != STACK_OR_ZERO) { /* mov */
		operation_add(operation, MOVE_ADD, result, bit_field(word, 16, 5), 0);
	} else if ((word & 0xfffff01f) == 0xd503201f) {
		/* A hint. Signing the link register does not change where it leads. */
	} else if ((word & 0x0a000000) == 0x08000000) {
		read_memory_access(word, operation);
	} else if ((word & 0xffa0f800) == 0x04205000) { /* addvl and addpl, for scalable vectors */
		operation->clobbers = register_bit(result);
	} else if (effects.kind == EFFECT_SIMPLE) {
		operation->clobbers = effects.writes;
	} else if (writes_general_register(word)) {
		clobber(operation, result);
	}
}

static bool decode(const struct code_view *code, struct code_position *position,
		   struct operation *operation)
{
	struct bytes bytes = code_view_at(code, position->address);
	struct cursor cursor = cursor_over(bytes, false);
	uint32_t word = cursor_u32(&cursor);
	unsigned source = bit_field(word, 5, 5);

	if (!arm64_instructions.decode(bytes, position->address, &operation->instruction))
		return false;
	if (operation->instruction.flow == FLOW_NEXT)
		read_moves(bytes, word, operation);
	else if (operation->instruction.flow == FLOW_RETURN)
		operation_add(operation, MOVE_ADD, arch_arm64.program_counter,
			      source == STACK_OR_ZERO ? arch_arm64.return_address : source, 0);
	operation->is_stub_jump =
		operation->instruction.flow == FLOW_INDIRECT_JUMP && (source == 16 || source == 17);
	position->address += INSTRUCTION_SIZE;
	return true;
}

static bool follows_call(const struct code_view *code, struct code_position position)
{
	uint64_t address = position.address - INSTRUCTION_SIZE;
	struct instruction instruction;

	return arm64_instructions.decode(code_view_at(code, address), address, &instruction) &&
	       instruction.flow == FLOW_CALL;
}

const struct operation_decoder arm64_operations = {
	.decode = decode, .follows_call = follows_call, .preserved = 0x3ff80000, /* x19 to x29 */
};
