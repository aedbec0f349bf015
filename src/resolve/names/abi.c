#include "resolve/names/abi.h"

#include "ir/dwarf_expression.h"
#include "resolve/names/abi_layout.h"

/* Hands out registers and stack slots. A method that gives NULL has met what it cannot place. */
struct allocator {
	const struct abi *abi;
	const struct register_list *registers;
	unsigned word;
	size_t next_register;
	unsigned vectors_left;
	uint64_t stack_used;
};

static struct allocator start(const struct abi *abi, const struct register_list *registers)
{
	return (struct allocator){ .abi = abi,
				   .registers = registers,
				   .word = abi->convention->arch->address_size,
				   .vectors_left = abi->convention->vector_count };
}

static size_t registers_left(const struct allocator *allocator)
{
	return allocator->registers->count - allocator->next_register;
}

static const struct place *take_register(struct allocator *allocator)
{
	struct expr_builder *builder = allocator->abi->builder;
	unsigned number = allocator->registers->numbers[allocator->next_register++];

	return place_value(builder, expr_register(builder, number), 8 * allocator->word);
}

static const struct place *take_vectors(struct allocator *allocator, unsigned count)
{
	allocator->vectors_left -= count;
	return place_unavailable(allocator->abi->builder, IN_VECTOR_REGISTER);
}

static const struct place *take_stack(struct allocator *allocator, uint64_t size,
				      uint64_t alignment)
{
	const struct abi *abi = allocator->abi;
	const struct convention *convention = abi->convention;
	uint64_t offset = align_up(allocator->stack_used,
				   MIN(MAX(alignment, 1), convention->stack_alignment));

	allocator->stack_used = offset + size;
	return place_memory(
		abi->builder, abi->space,
		expr_offset(abi->builder,
			    expr_register(abi->builder, convention->arch->stack_pointer),
			    (int64_t)(convention->stack_offset + offset)));
}

static const struct place *take_slots(struct allocator *allocator, const struct abi_layout *layout)
{
	return take_stack(allocator, align_up(layout->size, allocator->word), layout->alignment);
}

static const struct place *assemble(struct allocator *allocator, const struct pieces *pieces)
{
	if (pieces->count == 1)
		return pieces->items[0].place;
	return place_pieces(allocator->abi->builder, pieces->items, pieces->count);
}

/* As many words as there are registers for, and the rest on the stack. */
static const struct place *take_words(struct allocator *allocator, const struct abi_layout *layout)
{
	AUTO_VECTOR struct pieces pieces = { 0 };
	uint64_t left = align_up(layout->size, allocator->word);

	if (layout->alignment > allocator->word && allocator->next_register % 2)
		allocator->next_register++;
	if (registers_left(allocator) == 0)
		return take_slots(allocator, layout);
	for (; left > 0 && registers_left(allocator) > 0; left -= allocator->word)
		VECTOR_PUSH(&pieces,
			    (struct piece){ take_register(allocator), 8ULL * allocator->word });
	if (left > 0)
		VECTOR_PUSH(&pieces, (struct piece){ take_stack(allocator, left, 1), 8 * left });
	return assemble(allocator, &pieces);
}

static const struct place *pointed_to(const struct abi *abi, const struct place *pointer)
{
	return place_memory(
		abi->builder, abi->space,
		place_read(abi->builder, pointer, 8 * abi->convention->arch->address_size, false));
}

static const struct place *take_pointer(struct allocator *allocator)
{
	struct abi_layout pointer = { .size = allocator->word, .alignment = allocator->word };

	return pointed_to(allocator->abi, take_words(allocator, &pointer));
}

static bool has_class(const struct abi_layout *layout, enum scalar_class class)
{
	for (size_t i = 0; i < layout->count; i++)
		if (layout->scalars[i].class == class)
			return true;
	return false;
}

static const struct place *pass_words(struct allocator *allocator, const struct abi_layout *layout)
{
	/* Whether floats go in vector registers is then a matter of compiler flags. */
	if (layout->count == 0 || has_class(layout, SCALAR_VECTOR) || layout->alignment > 8 ||
	    (allocator->vectors_left && has_class(layout, SCALAR_FLOAT)))
		return NULL;
	return take_words(allocator, layout);
}

static bool fits_eightbytes(const struct abi_layout *layout)
{
	return layout->size <= 16 && !layout->is_misaligned && !has_class(layout, SCALAR_X87);
}

static const struct place *pass_eightbytes(struct allocator *allocator,
					   const struct abi_layout *layout)
{
	AUTO_VECTOR struct pieces pieces = { 0 };
	unsigned integers = 0, floats = 0, whole_vectors = 0; /* a bit for each eightbyte */

	/* A wide vector is in a register only if the function was compiled for AVX. */
	if (layout->size > 16 && has_class(layout, SCALAR_VECTOR))
		return NULL;
	if (!fits_eightbytes(layout))
		return take_slots(allocator, layout);
	for (size_t i = 0; i < layout->count; i++) {
		const struct scalar *scalar = &layout->scalars[i];
		unsigned first = 1U << scalar->offset / 8;
		unsigned last = 1U << (scalar->offset + scalar->size - 1) / 8;

		*(scalar->class == SCALAR_INTEGER ? &integers : &floats) |= first | last;
		whole_vectors |= scalar->class != SCALAR_INTEGER && first != last;
	}
	floats &= ~integers;
	if ((size_t)__builtin_popcount(integers) > registers_left(allocator) ||
	    (floats && __builtin_popcount(floats) - whole_vectors > allocator->vectors_left))
		/* gcc and clang disagree about an __int128 for which registers have run out. */
		return layout->is_scalar && integers == 3 ? NULL : take_slots(allocator, layout);
	if (floats == 3 && whole_vectors)
		return take_vectors(allocator, 1);
	for (unsigned bit = 1; bit <= (integers | floats); bit *= 2) {
		const struct place *place =
			integers & bit ? take_register(allocator)
			: floats & bit ? take_vectors(allocator, 1)
				       : place_unavailable(allocator->abi->builder, "padding");

		VECTOR_PUSH(&pieces, (struct piece){ place, 64 });
	}
	return assemble(allocator, &pieces);
}

/* How many vector registers a value takes that is up to four floats or vectors of one size. */
static unsigned homogeneous_count(const struct abi_layout *layout)
{
	const struct scalar *first = &layout->scalars[0];

	if (layout->count == 0 || layout->is_crowded || first->class == SCALAR_INTEGER)
		return 0;
	for (size_t i = 1; i < layout->count; i++)
		if (layout->scalars[i].class != first->class ||
		    layout->scalars[i].size != first->size)
			return 0;
	if (first->size > 16 || layout->size / first->size > MIN(layout->count, 4))
		return 0;
	return (unsigned)(layout->size / first->size);
}

static const struct place *pass_aapcs64(struct allocator *allocator,
					const struct abi_layout *layout)
{
	unsigned vectors = homogeneous_count(layout);
	size_t padding = layout->alignment > 8 && allocator->next_register % 2;

	if (layout->count == 0)
		return NULL;
	if (vectors && vectors <= allocator->vectors_left)
		return take_vectors(allocator, vectors);
	if (vectors) {
		allocator->vectors_left = 0;
		return take_slots(allocator, layout);
	}
	if (layout->size > 16)
		return take_pointer(allocator);
	if (align_up(layout->size, 8) / 8 + padding > registers_left(allocator))
		allocator->next_register = allocator->registers->count;
	return take_words(allocator, layout);
}

static const struct place *pass_by_field(struct allocator *allocator,
					 const struct abi_layout *layout)
{
	struct expr_builder *builder = allocator->abi->builder;
	AUTO_VECTOR struct pieces pieces = { 0 };
	size_t floats = 0;
	uint64_t end = 0;

	for (size_t i = 0; i < layout->count; i++)
		floats += layout->scalars[i].class != SCALAR_INTEGER;
	if (layout->size == 0 || layout->is_crowded || layout->has_array ||
	    floats > allocator->vectors_left || layout->count - floats > registers_left(allocator))
		return take_stack(allocator, layout->size, layout->alignment);
	for (size_t i = 0; i < layout->count; i++) {
		const struct scalar *scalar = &layout->scalars[i];

		if (scalar->offset > end)
			VECTOR_PUSH(&pieces, (struct piece){ place_unavailable(builder, "padding"),
							     8 * (scalar->offset - end) });
		VECTOR_PUSH(&pieces, (struct piece){ scalar->class == SCALAR_INTEGER
							     ? take_register(allocator)
							     : take_vectors(allocator, 1),
						     8 * scalar->size });
		end = scalar->offset + scalar->size;
	}
	return assemble(allocator, &pieces);
}

static const struct place *pass(struct allocator *allocator, const struct type *type)
{
	static const struct place *(*const by_rules[])(struct allocator *,
						       const struct abi_layout *) = {
		[RULES_WORDS] = pass_words,
		[RULES_EIGHTBYTES] = pass_eightbytes,
		[RULES_AAPCS64] = pass_aapcs64,
		[RULES_GO] = pass_by_field,
	};
	struct abi_layout layout;

	if (!abi_layout_of(type, &layout))
		return NULL;
	if (layout.is_special)
		return take_pointer(allocator);
	return by_rules[allocator->abi->convention->rules](allocator, &layout);
}

enum result_class {
	RESULT_UNKNOWN,
	RESULT_REGISTERS,
	RESULT_SCALARS, /* a register for each */
	RESULT_FLOAT_REGISTER,
	RESULT_MEMORY,
};

static enum result_class classify_result(const struct convention *convention,
					 const struct abi_layout *layout)
{
	bool is_float = layout->count > 0 && !has_class(layout, SCALAR_INTEGER);

	if (layout->is_special)
		return RESULT_MEMORY;
	if (convention->rules == RULES_AAPCS64)
		return homogeneous_count(layout) || layout->size <= 16 ? RESULT_REGISTERS
								       : RESULT_MEMORY;
	if (has_class(layout, SCALAR_VECTOR) &&
	    (layout->size > 16 || convention->rules == RULES_WORDS))
		return RESULT_UNKNOWN;
	if (convention->rules == RULES_EIGHTBYTES) {
		if (has_class(layout, SCALAR_X87) &&
		    (layout->is_scalar || (layout->size == 16 && layout->count == 1)))
			return RESULT_FLOAT_REGISTER;
		return fits_eightbytes(layout) ? RESULT_REGISTERS : RESULT_MEMORY;
	}
	if (is_float && layout->is_scalar && layout->count == 1 && layout->size < 16)
		return RESULT_FLOAT_REGISTER;
	if (is_float && (layout->is_scalar || convention->vector_count))
		return RESULT_UNKNOWN;
	return layout->size <= (layout->is_scalar ? 8 : convention->struct_result_limit)
		       ? RESULT_REGISTERS
		       : RESULT_MEMORY;
}

/*
 * Rust promises no convention. Its compiler has always returned one scalar, or each of a pair, in a
 * register; anything else that fits a word as that word; and in memory what exceeds two words.
 */
static enum result_class classify_rust_result(const struct convention *convention,
					      struct abi_layout *layout)
{
	unsigned word = convention->arch->address_size;

	if (layout->is_scalar)
		return classify_result(convention, layout);
	if (word < 8 || (layout->has_wide_scalar && layout->size <= 4ULL * word))
		return RESULT_UNKNOWN;
	if (layout->size > 2ULL * word)
		return RESULT_MEMORY;
	if (!abi_layout_merge(layout))
		return RESULT_UNKNOWN;
	if (layout->count <= 2 && !layout->has_array)
		return RESULT_SCALARS;
	return layout->size <= word && !has_class(layout, SCALAR_FLOAT) ? RESULT_REGISTERS
									: RESULT_UNKNOWN;
}

static enum result_class result_class_of(const struct abi *abi, const struct signature *signature,
					 struct abi_layout *layout)
{
	if (type_resolve(signature->result)->kind == TYPE_VOID ||
	    abi->convention->rules == RULES_GO)
		return RESULT_REGISTERS;
	if (!abi_layout_of(signature->result, layout))
		return RESULT_UNKNOWN;
	if (signature->language == LANGUAGE_RUST)
		return classify_rust_result(abi->convention, layout);
	return classify_result(abi->convention, layout);
}

void abi_locate_parameters(const struct abi *abi, const struct signature *signature,
			   const struct place **places)
{
	struct allocator allocator = start(abi, &abi->convention->arguments);
	enum result_class result = result_class_of(abi, signature, &(struct abi_layout){ 0 });
	bool is_lost = result == RESULT_UNKNOWN && !abi->convention->has_result_register;

	if (result == RESULT_MEMORY && !abi->convention->has_result_register)
		take_pointer(&allocator);
	for (size_t i = 0; i < signature->parameters.count; i++) {
		places[i] = is_lost ? NULL : pass(&allocator, signature->parameters.items[i]);
		is_lost = !places[i];
	}
}

/* Each result is placed as an argument would be. Those on the stack follow the arguments. */
static const struct place *locate_go_results(const struct abi *abi,
					     const struct signature *signature)
{
	struct allocator arguments = start(abi, &abi->convention->arguments);
	struct allocator results = start(abi, &abi->convention->results);
	AUTO_VECTOR struct pieces pieces = { 0 };

	FOR_EACH(parameter, &signature->parameters)
		if (!pass(&arguments, *parameter))
			return NULL;
	results.stack_used = align_up(arguments.stack_used, arguments.word);
	FOR_EACH(member, &type_body(signature->result)->members) {
		const struct place *place = pass(&results, member->type);

		if (!place)
			return NULL;
		VECTOR_PUSH(&pieces, (struct piece){ place, 8 * type_size(member->type) });
	}
	return assemble(&results, &pieces);
}

static const struct place *locate_in_memory(const struct abi *abi)
{
	const struct convention *convention = abi->convention;
	unsigned number = convention->has_result_register ? convention->result_register
							  : convention->results.numbers[0];
	const struct expr *address = expr_register(abi->builder, number);

	return place_memory(abi->builder, abi->space,
			    convention->returns_result_address ? address
							       : expr_entry(abi->builder, address));
}

const struct place *abi_locate_result(const struct abi *abi, const struct signature *signature)
{
	struct allocator allocator = start(abi, &abi->convention->results);
	const struct place *place = NULL;
	struct abi_layout layout;

	switch (result_class_of(abi, signature, &layout)) {
	case RESULT_SCALARS:
		place = pass_by_field(&allocator, &layout);
		break;
	case RESULT_REGISTERS:
		place = abi->convention->rules == RULES_GO ? locate_go_results(abi, signature)
							   : pass(&allocator, signature->result);
		break;
	case RESULT_FLOAT_REGISTER:
		return place_unavailable(abi->builder, "in a floating-point register");
	case RESULT_MEMORY:
		return locate_in_memory(abi);
	case RESULT_UNKNOWN:
		break;
	}
	return place ? place
		     : place_unavailable(abi->builder,
					 "no convention says where this type is returned");
}

const struct place *abi_locate_word(const struct abi *abi, uint64_t index)
{
	struct allocator allocator = start(abi, &abi->convention->arguments);

	allocator.next_register = MIN(index, allocator.registers->count);
	allocator.stack_used = (index - allocator.next_register) * allocator.word;
	return registers_left(&allocator) ? take_register(&allocator)
					  : take_stack(&allocator, allocator.word, 1);
}
