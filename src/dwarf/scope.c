/*
 * A copy of a function has DIEs only for the variables that the compiler had something to say
 * about, in any order. Its abstract origin has them all, in the order of the source.
 */
#include "dwarf/scope.h"

#include "base/memory.h"
#include "base/table.h"
#include "dwarf/attributes.h"

enum {
	NESTING_LIMIT = 128
};

static bool has_code(Dwarf_Die *die)
{
	return dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges);
}

/* A block with no code of its own may still hold one that has. */
static bool find_inner_block(struct debuginfo *debuginfo, Dwarf_Die *parent, uint64_t address,
			     unsigned depth, Dwarf_Die *found)
{
	FOR_EACH_CHILD(child, parent)
	{
		if (!tag_is_block(dwarf_tag(&child)))
			continue;
		if (debuginfo_covers(debuginfo, &child, address)) {
			*found = child;
			return true;
		}
		if (!has_code(&child) && depth < NESTING_LIMIT &&
		    find_inner_block(debuginfo, &child, address, depth + 1, found))
			return true;
	}
	return false;
}

static bool is_variable(Dwarf_Die *die)
{
	int tag = dwarf_tag(die);
	Dwarf_Die origin;

	if (tag != DW_TAG_variable)
		return tag == DW_TAG_formal_parameter;
	origin = die_abstract(die);
	return dwarf_diename(die) && !dwarf_hasattr(&origin, DW_AT_declaration);
}

static void list_variables(Dwarf_Die *block, struct dies *variables)
{
	FOR_EACH_CHILD(child, block)
	{
		if (is_variable(&child))
			VECTOR_PUSH(variables, child);
		if (dwarf_tag(&child) != DW_TAG_GNU_formal_parameter_pack)
			continue;
		FOR_EACH_CHILD(parameter, &child)
		if (is_variable(&parameter))
			VECTOR_PUSH(variables, parameter);
	}
}

static void declare(struct arena *arena, struct scope *scope, Dwarf_Die *die, bool is_concrete)
{
	ARENA_PUSH(arena, &scope->declarations,
		   (struct declaration){
			   .name = dwarf_diename(die),
			   .die = *die,
			   .is_parameter = dwarf_tag(die) == DW_TAG_formal_parameter,
			   .is_concrete = is_concrete,
			   .depth = (unsigned)scope->blocks.count - 1,
		   });
}

/* With LTO, a copy's variables may refer to another unit's description of the same function. */
static Dwarf_Die *find_namesake(const struct dies *concrete, Dwarf_Die *abstract)
{
	const char *name = dwarf_diename(abstract);

	FOR_EACH(die, concrete)
		if (name && die->addr && dwarf_tag(die) == dwarf_tag(abstract) &&
		    die_abstract(die).cu != abstract->cu && string_equal(dwarf_diename(die), name))
			return die;
	return NULL;
}

static void read_block(struct arena *arena, struct scope *scope, Dwarf_Die *block)
{
	AUTO_VECTOR struct dies concrete = { 0 };
	AUTO_VECTOR struct dies abstract = { 0 };
	AUTO_TABLE struct table copies = { 0 };
	Dwarf_Die origin = die_abstract(block);

	ARENA_PUSH(arena, &scope->blocks, *block);
	list_variables(block, &concrete);
	if (origin.addr != block->addr)
		list_variables(&origin, &abstract);
	FOR_EACH(die, &concrete) {
		void **copy = table_slot_number(&copies, (uintptr_t)die_abstract(die).addr);

		/* Where gcc has rejoined a function that it split, a parameter comes twice. */
		if (!*copy || !dwarf_hasattr(*copy, DW_AT_location))
			*copy = die;
	}
	FOR_EACH(die, &abstract) {
		Dwarf_Die *copy = table_get_number(&copies, (uintptr_t)die->addr)
					  ?: find_namesake(&concrete, die);

		declare(arena, scope, copy ? copy : die, copy);
		if (copy)
			copy->addr = NULL;
	}
	FOR_EACH(die, &concrete)
		if (die->addr &&
		    table_get_number(&copies, (uintptr_t)die_abstract(die).addr) == die)
			declare(arena, scope, die, true);
}

void scope_read(struct debuginfo *debuginfo, struct arena *arena, Dwarf_Die *function,
		uint64_t address, struct scope *scope)
{
	Dwarf_Die block = *function;

	*scope = (struct scope){ 0 };
	do
		read_block(arena, scope, &block);
	while (scope->blocks.count < NESTING_LIMIT &&
	       find_inner_block(debuginfo, &block, address, 0, &block));
}

static bool find_nested(Dwarf_Die *block, const char *name, unsigned depth, Dwarf_Die *variable)
{
	FOR_EACH_CHILD(child, block)
	{
		if (is_variable(&child) && string_equal(dwarf_diename(&child), name)) {
			*variable = child;
			return true;
		}
		if (tag_is_block(dwarf_tag(&child)) && depth < NESTING_LIMIT &&
		    find_nested(&child, name, depth + 1, variable))
			return true;
	}
	return false;
}

bool scope_find_elsewhere(const struct scope *scope, const char *name, Dwarf_Die *variable)
{
	Dwarf_Die origin;

	if (scope->blocks.count == 0)
		return false;
	origin = die_abstract(&scope->blocks.items[0]);
	return find_nested(&origin, name, 0, variable);
}

static bool declares(Dwarf_Die *die, enum name_kind kind, const char *name)
{
	int tag = dwarf_tag(die);
	bool is_struct = tag == DW_TAG_structure_type || tag == DW_TAG_class_type;

	if (kind == NAME_ENUMERATOR && tag == DW_TAG_enumeration_type) {
		FOR_EACH_CHILD(enumerator, die)
		if (string_equal(dwarf_diename(&enumerator), name))
			return true;
	}
	return ((is_struct && (kind == NAME_STRUCT || kind == NAME_TYPE)) ||
		(tag == DW_TAG_union_type && kind == NAME_UNION) ||
		(tag == DW_TAG_enumeration_type && kind == NAME_ENUM) ||
		(tag == DW_TAG_typedef && kind == NAME_TYPE)) &&
	       string_equal(dwarf_diename(die), name);
}

bool scope_find_type(const struct scope *scope, enum name_kind kind, const char *name,
		     Dwarf_Die *type)
{
	for (size_t i = scope->blocks.count; i-- > 0;) {
		Dwarf_Die origin = die_abstract(&scope->blocks.items[i]);

		FOR_EACH_CHILD(child, &origin)
		{
			if (declares(&child, kind, name)) {
				*type = child;
				return true;
			}
		}
	}
	return false;
}
