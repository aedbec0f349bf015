/*
 * Linkers order and pad their PLTs differently, so an entry is known by what it does: it jumps
 * through a slot of the GOT, and the slot's relocation names the function.
 */
#include "object/stubs.h"

#include "arch/instruction.h"
#include "base/memory.h"
#include "base/table.h"
#include "object/internal.h"
#include "object/slots.h"

uint64_t stub_slot_at(const struct object *object, uint64_t address)
{
	const struct stub_format *format = object->arch->stubs;
	uint64_t got = 0;

	object_dynamic_entry(object, DT_PLTGOT, &got);
	return format ? format->slot(object_bytes_at(object, address), address, got) : 0;
}

struct stub_search {
	const struct stub_format *format;
	uint64_t got;
	struct table names;
	struct arena *arena;
	struct symbol_list *symbols;
};

static void read_stubs(const struct stub_search *search, const struct object_section *section)
{
	const struct stub_format *format = search->format;
	/* Entries that are bound at load time, and have no endbr, take half the room. */
	unsigned size = section->header.sh_entsize == 8 ? 8 : format->size;

	for (size_t at = 0; at + size <= section->stored.size; at += MIN(size, format->alignment)) {
		uint64_t address = section->header.sh_addr + at;
		struct bytes code = { section->stored.data + at, size };
		const char *name =
			table_get_number(&search->names, format->slot(code, address, search->got));

		if (name)
			VECTOR_PUSH(search->symbols,
				    (struct symbol){
					    .name = arena_format(search->arena, "%s@plt", name),
					    .address = address,
					    .size = size,
					    .kind = SYMBOL_FUNCTION,
					    .is_stub = true });
	}
}

void stubs_find(struct object *object, struct arena *arena, struct symbol_list *symbols)
{
	struct stub_search search = { .format = object->arch->stubs,
				      .arena = arena,
				      .symbols = symbols };
	const struct slots *slots;

	if (!search.format || !object_dynamic_entry(object, DT_PLTGOT, &search.got))
		return;
	slots = object_slots(object);
	FOR_EACH(slot, slots)
		*table_slot_number(&search.names, slot->address) = (void *)slot->name;
	FOR_EACH(section, &object->sections)
		if (string_starts_with(section->name, ".plt"))
			read_stubs(&search, section);
	table_free(&search.names);
}
