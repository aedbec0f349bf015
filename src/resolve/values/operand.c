#include "resolve/values/operand.h"

enum {
	/* An array in registers is indexed by trying each element. */
	SCATTERED_ELEMENT_LIMIT = 32,
	FIELD_LIMIT = 4096,
	NESTING_LIMIT = 16,
};

struct name_source *lowering_names(struct lowering *lowering)
{
	if (!lowering->names)
		lowering->names = name_source_open(lowering->builder, &lowering->site);
	return lowering->names;
}

struct operand operand_value(struct lowering *lowering, const struct type *type,
			     const struct expr *value)
{
	return (struct operand){ .type = type, .place = place_value(lowering->builder, value, 64) };
}

struct operand operand_memory(struct lowering *lowering, const struct type *type,
			      const struct expr *address)
{
	address = address_wrap(lowering->builder, address, lowering->arch->address_size);
	return (struct operand){
		.type = type, .place = place_memory(lowering->builder, lowering->space, address)
	};
}

struct operand operand_untyped(struct lowering *lowering, const struct place *place)
{
	return (struct operand){ .type = type_integer(lowering->arch->address_size, false),
				 .place = place,
				 .style = STYLE_HEX,
				 .is_untyped = true };
}

const struct expr *operand_read(struct lowering *lowering, const struct operand *operand)
{
	const struct type *type = type_resolve(operand->type);
	unsigned bits = operand->bit_size ? operand->bit_size : 8 * (unsigned)MIN(type->size, 8);

	if (bits == 0)
		return expr_unavailable(lowering->builder, "its type has no size");
	return place_read(lowering->builder, operand->place, bits, type->is_signed);
}

const struct expr *operand_count(struct lowering *lowering, const struct operand *array)
{
	const struct type *type = type_resolve(array->type);

	if (array->count || type->kind != TYPE_ARRAY || type->is_declaration)
		return array->count;
	return expr_constant(lowering->builder, type->count);
}

struct operand operand_target(struct lowering *lowering, const struct operand *pointer)
{
	const struct type *target = type_resolve(pointer->type)->target;

	if (pointer->place->kind == PLACE_POINTER)
		return (struct operand){ .type = target, .place = pointer->place->target };
	return operand_memory(lowering, target, operand_read(lowering, pointer));
}

struct operand operand_pointer(struct lowering *lowering, const struct type *target,
			       const struct place *place)
{
	struct expr_builder *builder = lowering->builder;

	return (struct operand){
		.type = type_pointer(lowering->arena, lowering->arch, target),
		.place = place->kind == PLACE_MEMORY
				 ? place_value(builder, place_address(builder, place), 64)
				 : place_pointer(builder, place),
	};
}

struct operand operand_as_bytes(struct lowering *lowering, struct operand operand)
{
	const struct type *type = type_resolve(operand.type);

	if (!operand.is_untyped &&
	    (type->kind != TYPE_POINTER || type_resolve(type->target)->kind != TYPE_VOID))
		return operand;
	return (struct operand){
		.type = type_pointer(lowering->arena, lowering->arch, type_integer(1, false)),
		.place = operand.place,
	};
}

struct operand operand_follow(struct lowering *lowering, struct operand operand)
{
	while (type_resolve(operand.type)->kind == TYPE_REFERENCE) {
		operand = operand_target(lowering, &operand);
		operand.is_followed = true;
	}
	return operand;
}

struct operand operand_guard(struct lowering *lowering, struct operand operand,
			     const struct expr *condition, const char *reason)
{
	struct expr_builder *builder = lowering->builder;
	const struct place *absent = place_unavailable(builder, reason);

	operand.place =
		place_choose(builder, condition, operand.place, absent, type_size(operand.type));
	if (operand.count)
		operand.count = expr_conditional(builder, condition, operand.count, absent->expr);
	return operand;
}

static struct operand virtual_base(struct lowering *lowering, const struct operand *record,
				   const struct member *base)
{
	struct expr_builder *builder = lowering->builder;
	unsigned word = lowering->arch->address_size;
	const struct expr *vtable = place_read(builder, record->place, 8 * word, false);
	const struct expr *offset =
		expr_load(builder, lowering->space,
			  expr_offset(builder, vtable, -(int64_t)base->vtable_slot), word);

	return operand_memory(
		lowering, base->type,
		expr_binary(builder, EXPR_ADD, place_address(builder, record->place), offset));
}

static struct operand part(struct lowering *lowering, const struct operand *whole,
			   const struct type *type, uint64_t bit_offset, unsigned bit_size)
{
	uint64_t bits = bit_size;

	/* Sizing a declared type would search for its definition, and memory needs no size. */
	if (!bits && whole->place->kind != PLACE_MEMORY)
		bits = 8 * type_size(type);
	return (struct operand){ .type = type,
				 .place = place_part(lowering->builder, whole->place, bit_offset,
						     bits ? bits : UINT64_MAX),
				 .bit_size = bit_size };
}

struct operand operand_member(struct lowering *lowering, const struct operand *record,
			      const struct member *member)
{
	if (member->vtable_slot)
		return virtual_base(lowering, record, member);
	return part(lowering, record, member->type, member->bit_offset, member->bit_size);
}

bool operand_find_member(struct lowering *lowering, const struct operand *record, const char *name,
			 struct operand *member)
{
	struct member_path path;

	if (!type_find_member(record->type, name, &path))
		return false;
	*member = *record;
	for (size_t i = 0; i < path.count; i++)
		*member = operand_member(lowering, member, path.steps[i]);
	return true;
}

static const struct place *scattered_element(struct lowering *lowering, const struct operand *array,
					     const struct type *element, const struct expr *index)
{
	struct expr_builder *builder = lowering->builder;
	uint64_t stride = type_size(element), count = type_resolve(array->type)->count;
	const struct place *place = place_unavailable(builder, "not in memory here");

	for (uint64_t i = MIN(count, SCATTERED_ELEMENT_LIMIT); i-- > 0;)
		place = place_choose(builder, expr_binary_constant(builder, EXPR_EQUAL, index, i),
				     part(lowering, array, element, 8 * i * stride, 0).place, place,
				     stride);
	return place;
}

struct operand operand_element(struct lowering *lowering, const struct operand *array,
			       const struct expr *index)
{
	struct expr_builder *builder = lowering->builder;
	const struct type *type = type_resolve(array->type), *element = type->target;
	struct operand first = type->kind == TYPE_ARRAY ? *array : operand_target(lowering, array);
	const struct expr *offset =
		expr_binary_constant(builder, EXPR_MULTIPLY, index, type_size(element));
	const struct place *place = first.place;

	if (array->indexer)
		return array->indexer->element(
			lowering, array->indexer,
			expr_binary(builder, EXPR_ADD, array->first_index, index));
	if (place->kind == PLACE_MEMORY) {
		offset = expr_binary(builder, EXPR_ADD, place_address(builder, place), offset);
		place = place_memory(builder, place->space,
				     address_wrap(builder, offset, lowering->arch->address_size));
	} else if (offset->kind == EXPR_CONSTANT && offset->constant <= UINT32_MAX) {
		place = part(lowering, &first, element, 8 * offset->constant, 0).place;
	} else if (place->kind != PLACE_UNAVAILABLE) {
		place = scattered_element(lowering, array, element, index);
	}
	return (struct operand){ .type = element, .place = place };
}

const struct expr *operand_holds(struct lowering *lowering, const struct operand *operand,
				 const struct variant *variant)
{
	struct expr_builder *builder = lowering->builder;
	const struct type_body *body = type_body(type_resolve(operand->type));
	const struct expr *holds = expr_constant(builder, 1), *tag;
	struct operand member;
	unsigned bits;

	if (!body->tag.type)
		return holds;
	member = operand_member(lowering, operand, &body->tag);
	bits = 8 * (unsigned)MIN(type_size(member.type), 8);
	tag = expr_extend(builder, operand_read(lowering, &member), bits ? bits : 64, false);
	if (!variant->is_default)
		return expr_binary_constant(builder, EXPR_EQUAL, tag,
					    zero_extend(variant->tag, bits));
	FOR_EACH(other, &body->variants)
		if (!other->is_default)
			holds = expr_binary(builder, EXPR_AND, holds,
					    expr_binary_constant(builder, EXPR_NOT_EQUAL, tag,
								 zero_extend(other->tag, bits)));
	return holds;
}

struct operand operand_payload(struct lowering *lowering, const struct operand *operand,
			       const struct variant *variant)
{
	struct operand payload = operand_member(lowering, operand, &variant->member);

	if (type_body(type_resolve(payload.type))->members.count == 1)
		operand_find_member(lowering, &payload, "__0", &payload);
	return payload;
}

struct field_walk {
	struct lowering *lowering;
	struct operand_fields *fields;
	unsigned work;
};

/* A member that a derived class hides is named by its own class. */
static void add_fields(struct field_walk *walk, const struct operand *record,
		       const struct type *outermost, unsigned depth)
{
	const struct type *type = type_resolve(record->type);
	struct member_path path;

	if (!type_is_record(type) || depth > NESTING_LIMIT)
		return;
	FOR_EACH(member, &type_body(type)->members) {
		struct operand_field field = { .name = member->name };

		if (++walk->work > FIELD_LIMIT)
			return;
		field.operand = operand_member(walk->lowering, record, member);
		if (member->is_base || !member->name) {
			add_fields(walk, &field.operand, outermost, depth + 1);
			continue;
		}
		if (depth > 0 && type->name && type_find_member(outermost, member->name, &path) &&
		    path.steps[path.count - 1] != member)
			field.name = arena_format(walk->lowering->arena, "%s::%s", type->name,
						  member->name);
		VECTOR_PUSH(walk->fields, field);
	}
}

void operand_list_fields(struct lowering *lowering, const struct operand *record,
			 struct operand_fields *fields)
{
	add_fields(&(struct field_walk){ lowering, fields, 0 }, record, record->type, 0);
}

struct error *operand_error(struct lowering *lowering, struct span span,
			    const struct operand *operand, const char *problem)
{
	return error_at(span, "'%.*s' %s: its type is '%s'", (int)span.length,
			span.source + span.offset, problem,
			type_to_string(lowering->arena, operand->type));
}
