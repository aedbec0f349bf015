/* The x86 instructions that build and take down frames. The shared decoder describes the others. */
#include "arch/x86.h"
#include "base/cursor.h"

enum {
	REX_MASK = 0xf0,
	REX = 0x40,
	REX_WIDE = 8,
	REX_REGISTER = 4,
	REX_INDEX = 2,
	REX_BASE = 1,
	PREFIX_BOUND = 0xf2,
	OPCODE_CALL = 0xe8,
	OPCODE_GROUP = 0xff, /* the next byte chooses among call, jmp, push and others */
	GROUP_CALL = 2,
	GROUP_JUMP = 4,
	GROUP_PUSH = 6,
	DIRECT_CALL_SIZE = 5,
	LONGEST_CALL = 7, /* less its prefixes */
};

struct encoding {
	const struct arch *arch;
	struct cursor cursor;
	uint8_t rex;
};

/* What a ModRM byte and those after it say. */
struct operands {
	unsigned extension; /* the middle field, where it is part of the opcode */
	unsigned first;	    /* the same, where it is a register */
	unsigned base;	    /* NO_REGISTER for an absolute or relative address */
	bool is_memory, is_indexed;
	int64_t displacement;
};

static unsigned register_number(const struct encoding *encoding, unsigned field, uint8_t rex_bit)
{
	return x86_register_number(encoding->arch, field + (encoding->rex & rex_bit ? 8 : 0));
}

static struct operands read_operands(struct encoding *encoding)
{
	uint8_t byte = cursor_u8(&encoding->cursor);
	unsigned mode = bit_field(byte, 6, 2), base = bit_field(byte, 0, 3);
	struct operands operands = { .extension = bit_field(byte, 3, 3), .is_memory = mode != 3 };
	bool has_base;

	operands.first = register_number(encoding, operands.extension, REX_REGISTER);
	if (operands.is_memory && base == 4) {
		byte = cursor_u8(&encoding->cursor);
		base = bit_field(byte, 0, 3);
		operands.is_indexed = bit_field(byte, 3, 3) != 4 || (encoding->rex & REX_INDEX);
	}
	has_base = mode != 0 || base != 5;
	operands.base = has_base ? register_number(encoding, base, REX_BASE) : NO_REGISTER;
	if (mode == 1 || mode == 2 || !has_base)
		operands.displacement = cursor_signed(&encoding->cursor, mode == 1 ? 1 : 4);
	return operands;
}

static void push(const struct arch *arch, struct operation *operation, unsigned number)
{
	int64_t size = arch->address_size;

	operation_add(operation, MOVE_STORE, number, arch->stack_pointer, -size);
	operation_add(operation, MOVE_ADD, arch->stack_pointer, arch->stack_pointer, -size);
}

/* `base` says where the top of the stack is. */
static void pop(const struct arch *arch, struct operation *operation, unsigned number,
		unsigned base)
{
	operation_add(operation, MOVE_ADD, arch->stack_pointer, base, arch->address_size);
	operation_add(operation, MOVE_LOAD, number, base, 0);
}

/* mov, lea, and add and sub with a constant. */
static void read_word_move(struct encoding *encoding, uint8_t opcode, struct operation *operation)
{
	struct operands operands = read_operands(encoding);
	unsigned first = operands.first, base = operands.base;
	int64_t constant;

	if (operands.is_indexed || base == NO_REGISTER)
		return;
	if (opcode == 0x89 && operands.is_memory) {
		operation_add(operation, MOVE_STORE, first, base, operands.displacement);
	} else if (opcode == 0x89) {
		operation_add(operation, MOVE_ADD, base, first, 0);
	} else if (opcode == 0x8b || opcode == 0x8d) {
		operation_add(operation,
			      opcode == 0x8b && operands.is_memory ? MOVE_LOAD : MOVE_ADD, first,
			      base, operands.displacement);
	} else if (!operands.is_memory && (operands.extension == 0 || operands.extension == 5)) {
		constant = cursor_signed(&encoding->cursor, opcode == 0x83 ? 1 : 4);
		operation_add(operation, MOVE_ADD, base, base,
			      operands.extension == 0 ? constant : -constant);
	}
}

static void read_group(struct encoding *encoding, struct operation *operation)
{
	struct operands operands = read_operands(encoding);
	unsigned table_register = encoding->arch == &arch_i386 ? 3 : NO_REGISTER;

	if (operands.extension == GROUP_PUSH)
		push(encoding->arch, operation, NO_REGISTER);
	operation->is_stub_jump = operands.extension == GROUP_JUMP && operands.is_memory &&
				  !operands.is_indexed &&
				  (operands.base == NO_REGISTER || operands.base == table_register);
}

static void read_moves(const struct arch *arch, struct bytes bytes, struct operation *operation)
{
	struct encoding encoding = { .arch = arch, .cursor = cursor_over(bytes, false) };
	uint8_t opcode = cursor_u8(&encoding.cursor);

	if (opcode == PREFIX_BOUND)
		opcode = cursor_u8(&encoding.cursor);
	if (arch == &arch_x86_64 && (opcode & REX_MASK) == REX) {
		encoding.rex = opcode;
		opcode = cursor_u8(&encoding.cursor);
	}
	switch (opcode) {
	case 0x50 ... 0x57:
		push(arch, operation, register_number(&encoding, opcode & 7, REX_BASE));
		break;
	case 0x68:
	case 0x6a:
		push(arch, operation, NO_REGISTER);
		break;
	case 0x58 ... 0x5f:
		pop(arch, operation, register_number(&encoding, opcode & 7, REX_BASE),
		    arch->stack_pointer);
		break;
	case 0xc9: /* leave */
		pop(arch, operation, arch->frame_pointer, arch->frame_pointer);
		break;
	case 0x81:
	case 0x83:
	case 0x89:
	case 0x8b:
	case 0x8d:
		if (arch == &arch_i386 || (encoding.rex & REX_WIDE))
			read_word_move(&encoding, opcode, operation);
		break;
	case OPCODE_GROUP:
		read_group(&encoding, operation);
		break;
	default:
		break;
	}
}

/* 32-bit code learns its own address by calling the next instruction, or a two-line function. */
static void read_call(const struct code_view *code, struct operation *operation)
{
	struct instruction *call = &operation->instruction;
	struct cursor callee = cursor_over(code_view_at(code, call->target), false);
	uint32_t start = cursor_u32(&callee);

	operation->clobbers = 0;
	if (code->arch != &arch_i386 || !call->target)
		return;
	if (call->target == instruction_end(call)) {
		call->flow = FLOW_NEXT;
		push(&arch_i386, operation, NO_REGISTER);
	} else if ((start & 0xffffc7ff) == 0xc324048b) { /* mov (%esp), REGISTER; ret */
		call->flow = FLOW_NEXT;
		operation->clobbers = register_bit(bit_field(start, 11, 3));
	}
}

static bool decode(const struct code_view *code, struct code_position *position,
		   struct operation *operation)
{
	const struct arch *arch = code->arch;
	struct bytes bytes = code_view_at(code, position->address);

	if (!bytes.size ||
	    !arch->instructions->decode(bytes, position->address, &operation->instruction))
		return false;
	operation->clobbers = arch->instructions->describe(bytes, position->address).writes;
	if (operation->instruction.flow == FLOW_RETURN)
		pop(arch, operation, arch->program_counter, arch->stack_pointer);
	else if (operation->instruction.flow == FLOW_CALL)
		read_call(code, operation);
	else
		read_moves(arch, bytes, operation);
	position->address += operation->instruction.size;
	return true;
}

static bool is_call_of_size(const struct code_view *code, struct bytes bytes, size_t size)
{
	struct encoding encoding = { code->arch, cursor_over(bytes, false), 0 };
	uint8_t opcode = cursor_u8(&encoding.cursor);

	if (opcode == OPCODE_CALL)
		return size == DIRECT_CALL_SIZE;
	return opcode == OPCODE_GROUP && read_operands(&encoding).extension == GROUP_CALL &&
	       !encoding.cursor.failed && encoding.cursor.offset == size;
}

static bool follows_call(const struct code_view *code, struct code_position position)
{
	for (size_t size = 2; size <= LONGEST_CALL; size++)
		if (is_call_of_size(code, code_view_at(code, position.address - size), size))
			return true;
	return false;
}

static bool follows_address_call(const struct code_view *code, struct code_position position)
{
	struct operation operation = { 0 };
	struct bytes call;

	position.address -= DIRECT_CALL_SIZE;
	call = code_view_at(code, position.address);
	return call.size && call.data[0] == OPCODE_CALL && decode(code, &position, &operation) &&
	       operation.instruction.flow == FLOW_NEXT;
}

const struct operation_decoder x86_64_operations = {
	.decode = decode,
	.follows_call = follows_call,
	.preserved = 0xf048, /* rbx, rbp and r12 to r15 */
};

const struct operation_decoder i386_operations = {
	.decode = decode,
	.follows_call = follows_call,
	.preserved = 0xe8, /* ebx, ebp, esi and edi */
	.follows_address_call = follows_address_call,
};
