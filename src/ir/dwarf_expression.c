/*
 * A branch on an unknown condition forks the machine. The two copies run until they are at the
 * same instruction again, where their stacks are merged into conditional trees. So the work grows
 * with the length of an expression, not with the number of paths through it.
 */
#include "ir/dwarf_expression.h"

#include <dwarf.h>

#include "base/cursor.h"
#include "base/vector.h"
#include "ir/stack_arithmetic.h"

enum {
	STACK_LIMIT = 64,
	STEP_LIMIT = 20000,
	NESTING_LIMIT = 16, /* of forks and entry values */
	PIECE_BIT_LIMIT = 1 << 30,
};

static const char malformed[] = "its DWARF location is malformed";
static const char too_complex[] = "its DWARF location is too complex";
static const char unsupported[] = "its DWARF location uses an unsupported operation";

/* What all the copies of a machine share. */
struct run {
	struct dwarf_environment *environment;
	struct expr_builder *builder;
	struct stack_type generic;
	unsigned steps, nesting;
	const char *failure;
	struct pieces pieces;
};

struct state {
	struct run *run;
	struct cursor code;
	struct stack_entry stack[STACK_LIMIT];
	size_t depth;
	const struct place *place; /* set by an operation that ends a location */
	bool is_forked;
};

static void step(struct state *state);

static void fail(struct state *state, const char *reason)
{
	if (!state->run->failure)
		state->run->failure = reason;
}

static bool is_running(const struct state *state)
{
	return !state->run->failure && cursor_left(&state->code) > 0;
}

/* NULL stands for something that the environment does not know. */
static void push_typed(struct state *state, const struct expr *value, struct stack_type type)
{
	struct expr_builder *builder = state->run->builder;

	if (state->depth == STACK_LIMIT)
		fail(state, too_complex);
	else
		state->stack[state->depth++] = stack_entry_make(
			builder, value ? value : expr_unavailable(builder, OPTIMIZED_OUT), type);
}

static void push(struct state *state, const struct expr *value)
{
	push_typed(state, value, state->run->generic);
}

static void push_entry(struct state *state, struct stack_entry entry)
{
	push_typed(state, entry.value, entry.type);
}

static void push_constant(struct state *state, uint64_t constant)
{
	push(state, expr_constant(state->run->builder, constant));
}

static struct stack_entry peek(struct state *state, size_t index)
{
	if (index < state->depth)
		return state->stack[state->depth - 1 - index];
	fail(state, malformed);
	return (struct stack_entry){ expr_constant(state->run->builder, 0), state->run->generic };
}

static struct stack_entry pop(struct state *state)
{
	struct stack_entry entry = peek(state, 0);

	state->depth -= state->depth > 0;
	return entry;
}

static const struct expr *pop_address(struct state *state)
{
	return address_wrap(state->run->builder, pop(state).value, state->run->generic.size);
}

static struct stack_type read_type(struct state *state)
{
	struct dwarf_environment *environment = state->run->environment;
	uint64_t offset = cursor_uleb128(&state->code);
	struct stack_type type = state->run->generic;

	if (offset && (!environment->base_type ||
		       !environment->base_type(environment, offset, &type) || type.size == 0)) {
		fail(state, malformed);
		return state->run->generic;
	}
	return type;
}

const struct expr *dwarf_register(struct expr_builder *builder, const struct arch *arch,
				  uint64_t number)
{
	if (range_contains(arch->vector_numbers, number))
		return expr_unavailable(builder, IN_VECTOR_REGISTER);
	if (number >= ARCH_REGISTER_LIMIT || !arch_register_by_number(arch, (unsigned)number))
		return expr_unavailable(builder, "in a register that a probe cannot read");
	return expr_register(builder, (unsigned)number);
}

static const struct expr *read_register(struct state *state, uint64_t number)
{
	return dwarf_register(state->run->builder, state->run->environment->arch, number);
}

static void push_relative(struct state *state, const struct expr *base)
{
	int64_t offset = cursor_sleb128(&state->code);

	push(state, base ? expr_offset(state->run->builder, base, offset) : NULL);
}

/* Constants and addresses */

static void push_fixed(struct state *state, uint8_t opcode)
{
	size_t size = 1U << ((opcode - DW_OP_const1u) / 2);
	bool is_signed = (opcode - DW_OP_const1u) % 2;

	push_constant(state, is_signed ? (uint64_t)cursor_signed(&state->code, size)
				       : cursor_unsigned(&state->code, size));
}

static void push_literal(struct state *state, uint8_t opcode)
{
	if (opcode == DW_OP_constu)
		push_constant(state, cursor_uleb128(&state->code));
	else if (opcode == DW_OP_consts)
		push_constant(state, (uint64_t)cursor_sleb128(&state->code));
	else
		push_constant(state, opcode - DW_OP_lit0);
}

static void push_typed_constant(struct state *state, UNUSED uint8_t opcode)
{
	struct stack_type type = read_type(state);
	struct cursor data = cursor_slice(&state->code, cursor_u8(&state->code));

	if (data.size != type.size)
		fail(state, malformed);
	push_typed(state,
		   expr_constant(state->run->builder, cursor_unsigned(&data, MIN(data.size, 8))),
		   type);
}

static void push_address(struct state *state, uint8_t opcode)
{
	struct dwarf_environment *environment = state->run->environment;
	uint64_t address = 0;

	if (opcode == DW_OP_addr)
		address = cursor_unsigned(&state->code, state->run->generic.size);
	else if (!environment->indexed_address ||
		 !environment->indexed_address(environment, cursor_uleb128(&state->code), &address))
		fail(state, malformed);

	if (opcode == DW_OP_constx || opcode == DW_OP_GNU_const_index)
		push_constant(state, address);
	else if (address == 0 || address == zero_extend(UINT64_MAX, 8 * state->run->generic.size))
		push(state, NULL); /* what linkers write for an object that they discarded */
	else
		push(state, expr_address(state->run->builder, address));
}

static void push_thread_local(struct state *state, UNUSED uint8_t opcode)
{
	struct dwarf_environment *environment = state->run->environment;
	const struct expr *offset = pop(state).value;

	if (!environment->thread_local ||
	    (offset->kind != EXPR_CONSTANT && offset->kind != EXPR_ADDRESS))
		push(state, expr_unavailable(state->run->builder, "in thread-local storage"));
	else
		push(state, environment->thread_local(environment, offset->constant));
}

/* Registers, frames and memory */

static void push_register(struct state *state, uint8_t opcode)
{
	uint64_t number = opcode >= DW_OP_breg0 && opcode <= DW_OP_breg31
				  ? (uint64_t)(opcode - DW_OP_breg0)
				  : cursor_uleb128(&state->code);

	if (opcode == DW_OP_regval_type || opcode == DW_OP_GNU_regval_type)
		push_typed(state, read_register(state, number), read_type(state));
	else
		push_relative(state, read_register(state, number));
}

static void push_frame(struct state *state, uint8_t opcode)
{
	struct dwarf_environment *environment = state->run->environment;

	if (opcode == DW_OP_fbreg)
		push_relative(state, environment->frame_base ? environment->frame_base(environment)
							     : NULL);
	else
		push(state,
		     environment->frame_address ? environment->frame_address(environment) : NULL);
}

static void dereference(struct state *state, uint8_t opcode)
{
	struct run *run = state->run;
	unsigned size = opcode == DW_OP_deref ? run->generic.size : cursor_u8(&state->code);
	bool is_typed = opcode == DW_OP_deref_type || opcode == DW_OP_GNU_deref_type;
	struct stack_type type = is_typed ? read_type(state) : run->generic;
	const struct expr *address = pop_address(state);

	if (size == 0 || size > type.size)
		fail(state, malformed);
	else
		push_typed(state,
			   expr_load(run->builder, run->environment->space, address, MIN(size, 8)),
			   type);
}

/* Values from elsewhere */

static void push_entry_value(struct state *state, UNUSED uint8_t opcode)
{
	struct run *run = state->run;
	struct dwarf_environment *environment = run->environment;
	struct state inner = { .run = run, .is_forked = true };
	struct stack_entry entry;

	inner.code = cursor_slice(&state->code, cursor_uleb128(&state->code));
	if (++run->nesting > NESTING_LIMIT)
		fail(state, too_complex);
	while (is_running(&inner))
		step(&inner);
	run->nesting--;
	if (inner.place && inner.place->expr)
		push(&inner, inner.place->expr);
	entry = pop(&inner);
	push_typed(state,
		   environment->entry_value ? environment->entry_value(environment, entry.value)
					    : NULL,
		   entry.type);
}

static void push_removed_parameter(struct state *state, UNUSED uint8_t opcode)
{
	struct dwarf_environment *environment = state->run->environment;
	uint32_t offset = cursor_u32(&state->code);

	push(state, environment->removed_parameter
			    ? environment->removed_parameter(environment, offset)
			    : NULL);
}

static const struct place *read_variable(struct state *state)
{
	struct dwarf_environment *environment = state->run->environment;
	uint64_t offset = cursor_unsigned(&state->code, environment->reference_size);
	const struct place *place =
		environment->variable ? environment->variable(environment, offset) : NULL;

	return place ? place : place_unavailable(state->run->builder, OPTIMIZED_OUT);
}

static void push_variable_value(struct state *state, UNUSED uint8_t opcode)
{
	push(state, place_read(state->run->builder, read_variable(state),
			       8 * state->run->generic.size, false));
}

/* The stack and arithmetic */

static void rearrange(struct state *state, uint8_t opcode)
{
	struct stack_entry top, second, third;

	switch (opcode) {
	case DW_OP_dup:
	case DW_OP_over:
		push_entry(state, peek(state, opcode == DW_OP_over));
		break;
	case DW_OP_pick:
		push_entry(state, peek(state, cursor_u8(&state->code)));
		break;
	case DW_OP_drop:
		pop(state);
		break;
	case DW_OP_swap:
		top = pop(state);
		second = pop(state);
		push_entry(state, top);
		push_entry(state, second);
		break;
	default:
		top = pop(state);
		second = pop(state);
		third = pop(state);
		push_entry(state, top);
		push_entry(state, third);
		push_entry(state, second);
	}
}

static void apply_unary(struct state *state, uint8_t opcode)
{
	push_entry(state, stack_unary(state->run->builder, opcode, pop(state)));
}

static void apply_binary(struct state *state, uint8_t opcode)
{
	struct stack_entry right = pop(state), left = pop(state);
	const struct expr *result = stack_binary(state->run->builder, opcode, left, right);
	bool is_comparison = opcode >= DW_OP_eq && opcode <= DW_OP_ne;

	push_typed(state, result, is_comparison ? state->run->generic : left.type);
}

static void add_constant(struct state *state, UNUSED uint8_t opcode)
{
	push_typed(state, expr_constant(state->run->builder, cursor_uleb128(&state->code)),
		   peek(state, 0).type);
	apply_binary(state, DW_OP_plus);
}

static void convert(struct state *state, uint8_t opcode)
{
	struct stack_type type = read_type(state);
	struct stack_entry entry = pop(state);

	if (opcode == DW_OP_convert || opcode == DW_OP_GNU_convert)
		push_typed(state, stack_convert(state->run->builder, entry, type), type);
	else
		push_typed(state, entry.value, type);
}

/* Control */

/* Whether two copies of the machine differ in nothing but the values on their stacks. */
static bool can_merge(const struct state *a, const struct state *b)
{
	if (a->code.offset != b->code.offset || a->depth != b->depth || !a->place != !b->place)
		return false;
	for (size_t i = 0; i < a->depth; i++)
		if (a->stack[i].type.size != b->stack[i].type.size ||
		    a->stack[i].type.encoding != b->stack[i].type.encoding)
			return false;
	return !a->place || (a->place->expr && b->place->expr);
}

static void merge(struct state *state, const struct state *taken, const struct expr *condition)
{
	struct expr_builder *builder = state->run->builder;

	for (size_t i = 0; i < state->depth; i++)
		if (taken->stack[i].value != state->stack[i].value)
			state->stack[i].value = expr_conditional(
				builder, condition, taken->stack[i].value, state->stack[i].value);
	if (state->place)
		state->place = place_value(builder,
					   expr_conditional(builder, condition, taken->place->expr,
							    state->place->expr),
					   MIN(taken->place->bit_size, state->place->bit_size));
}

static void fork_at(struct state *state, uint64_t target, const struct expr *condition)
{
	struct run *run = state->run;
	bool was_forked = state->is_forked;
	struct state taken;

	state->is_forked = true;
	taken = *state;
	cursor_seek(&taken.code, target);
	if (taken.code.failed)
		fail(state, malformed);
	if (++run->nesting > NESTING_LIMIT)
		fail(state, too_complex);
	while (!run->failure && !can_merge(state, &taken)) {
		struct state *behind = taken.code.offset < state->code.offset ? &taken : state;

		if (is_running(behind))
			step(behind);
		else
			fail(state, too_complex);
	}
	run->nesting--;
	state->is_forked = was_forked;
	if (!run->failure)
		merge(state, &taken, condition);
}

static void branch(struct state *state, uint8_t opcode)
{
	uint64_t distance = (uint64_t)cursor_signed(&state->code, 2);
	uint64_t target = state->code.offset + distance;
	const struct expr *condition = opcode == DW_OP_bra ? pop(state).value : NULL;

	if (condition && condition->kind != EXPR_CONSTANT)
		fork_at(state, target, condition);
	else if (!condition || condition->constant)
		cursor_seek(&state->code, target);
}

static void do_nothing(UNUSED struct state *state, UNUSED uint8_t opcode)
{
}

/* Locations */

static void locate_register(struct state *state, uint8_t opcode)
{
	uint64_t number = opcode == DW_OP_regx ? cursor_uleb128(&state->code)
					       : (uint64_t)(opcode - DW_OP_reg0);

	state->place = place_value(state->run->builder, read_register(state, number),
				   8 * state->run->generic.size);
}

static void locate_stack_value(struct state *state, UNUSED uint8_t opcode)
{
	struct stack_entry entry = pop(state);

	state->place = place_value(state->run->builder, entry.value, 8 * MIN(entry.type.size, 8));
}

static void locate_constant(struct state *state, UNUSED uint8_t opcode)
{
	state->place = place_constant(state->run->builder,
				      cursor_bytes(&state->code, cursor_uleb128(&state->code)));
}

static void locate_pointer(struct state *state, UNUSED uint8_t opcode)
{
	struct expr_builder *builder = state->run->builder;
	const struct place *target = read_variable(state);
	int64_t offset = cursor_sleb128(&state->code);

	if (offset < 0 || offset > PIECE_BIT_LIMIT)
		target = place_unavailable(builder, OPTIMIZED_OUT);
	else if (offset > 0)
		target = place_part(builder, target, 8 * (uint64_t)offset, UINT64_MAX);
	state->place = place_pointer(builder, target);
}

static void locate_uninitialized(struct state *state, UNUSED uint8_t opcode)
{
	state->place = place_unavailable(state->run->builder, "not initialized yet");
}

/* The location that the operations since the last piece describe. */
static const struct place *take_place(struct state *state)
{
	struct run *run = state->run;
	const struct place *place = state->place;

	state->place = NULL;
	if (place)
		return place;
	if (state->depth == 0)
		return place_unavailable(run->builder, OPTIMIZED_OUT);
	return place_memory(run->builder, run->environment->space, pop_address(state));
}

static void end_piece(struct state *state, uint8_t opcode)
{
	struct run *run = state->run;
	uint64_t size = cursor_uleb128(&state->code);
	uint64_t offset = opcode == DW_OP_bit_piece ? cursor_uleb128(&state->code) : 0;
	uint64_t bit_size = opcode == DW_OP_bit_piece ? size : 8 * size;

	if (state->is_forked || size > PIECE_BIT_LIMIT || offset > PIECE_BIT_LIMIT) {
		fail(state, too_complex);
		return;
	}
	ARENA_PUSH(run->builder->arena, &run->pieces,
		   (struct piece){ place_part(run->builder, take_place(state), offset, bit_size),
				   bit_size });
	state->depth = 0;
}

static void (*const operations[256])(struct state *state, uint8_t opcode) = {
	[DW_OP_const1u... DW_OP_const8s] = push_fixed,
	[DW_OP_constu... DW_OP_consts] = push_literal,
	[DW_OP_lit0... DW_OP_lit31] = push_literal,
	[DW_OP_const_type] = push_typed_constant,
	[DW_OP_GNU_const_type] = push_typed_constant,
	[DW_OP_addr] = push_address,
	[DW_OP_addrx... DW_OP_constx] = push_address,
	[DW_OP_GNU_addr_index... DW_OP_GNU_const_index] = push_address,
	[DW_OP_form_tls_address] = push_thread_local,
	[DW_OP_GNU_push_tls_address] = push_thread_local,

	[DW_OP_breg0... DW_OP_breg31] = push_register,
	[DW_OP_bregx] = push_register,
	[DW_OP_regval_type] = push_register,
	[DW_OP_GNU_regval_type] = push_register,
	[DW_OP_fbreg] = push_frame,
	[DW_OP_call_frame_cfa] = push_frame,
	[DW_OP_deref] = dereference,
	[DW_OP_deref_size] = dereference,
	[DW_OP_deref_type] = dereference,
	[DW_OP_GNU_deref_type] = dereference,

	[DW_OP_entry_value] = push_entry_value,
	[DW_OP_GNU_entry_value] = push_entry_value,
	[DW_OP_GNU_parameter_ref] = push_removed_parameter,
	[DW_OP_GNU_variable_value] = push_variable_value,

	[DW_OP_dup... DW_OP_rot] = rearrange,
	[DW_OP_abs] = apply_unary,
	[DW_OP_neg... DW_OP_not] = apply_unary,
	[DW_OP_and... DW_OP_mul] = apply_binary,
	[DW_OP_or... DW_OP_plus] = apply_binary,
	[DW_OP_shl... DW_OP_xor] = apply_binary,
	[DW_OP_eq... DW_OP_ne] = apply_binary,
	[DW_OP_plus_uconst] = add_constant,
	[DW_OP_convert... DW_OP_reinterpret] = convert,
	[DW_OP_GNU_convert] = convert,
	[DW_OP_GNU_reinterpret] = convert,

	[DW_OP_bra] = branch,
	[DW_OP_skip] = branch,
	[DW_OP_nop] = do_nothing,

	[DW_OP_reg0... DW_OP_reg31] = locate_register,
	[DW_OP_regx] = locate_register,
	[DW_OP_stack_value] = locate_stack_value,
	[DW_OP_implicit_value] = locate_constant,
	[DW_OP_implicit_pointer] = locate_pointer,
	[DW_OP_GNU_implicit_pointer] = locate_pointer,
	[DW_OP_GNU_uninit] = locate_uninitialized,
	[DW_OP_piece] = end_piece,
	[DW_OP_bit_piece] = end_piece,
};

static void step(struct state *state)
{
	uint8_t opcode = cursor_u8(&state->code);
	bool may_follow_location = operations[opcode] == end_piece || opcode == DW_OP_GNU_uninit;

	if (++state->run->steps > STEP_LIMIT)
		fail(state, too_complex);
	else if (!operations[opcode])
		fail(state, unsupported);
	else if (state->place && !may_follow_location)
		fail(state, malformed);
	else
		operations[opcode](state, opcode);
	if (state->code.failed)
		fail(state, malformed);
}

static void start(struct run *run, struct state *state, struct dwarf_environment *environment,
		  struct bytes code)
{
	*run = (struct run){ .environment = environment,
			     .builder = environment->builder,
			     .generic = { STACK_GENERIC, environment->arch->address_size } };
	*state = (struct state){ .run = run, .code = cursor_over(code, false) };
}

const struct place *dwarf_expression_place(struct dwarf_environment *environment, struct bytes code)
{
	struct run run;
	struct state state;

	start(&run, &state, environment, code);
	while (is_running(&state))
		step(&state);
	if (run.failure)
		return place_unavailable(run.builder, run.failure);
	if (run.pieces.count)
		return place_pieces(run.builder, run.pieces.items, run.pieces.count);
	return take_place(&state);
}

const struct expr *dwarf_expression_value(struct dwarf_environment *environment, struct bytes code,
					  const struct expr *initial)
{
	struct run run;
	struct state state;
	const struct expr *value;

	start(&run, &state, environment, code);
	if (initial)
		push(&state, initial);
	while (is_running(&state))
		step(&state);
	value = state.place && state.place->expr ? state.place->expr : pop(&state).value;
	return run.failure ? expr_unavailable(run.builder, run.failure) : value;
}
