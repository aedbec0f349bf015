#include "object/slots.h"

#include "base/cursor.h"
#include "object/internal.h"

/* Without RELA, the addend is in the word that will be overwritten. */
static int64_t stored_addend(const struct object *object, const struct slot *slot)
{
	unsigned size = object->arch->address_size;
	uint64_t address = slot->address + (slot->kind == SLOT_TLS_DESCRIPTOR ? size : 0);
	struct cursor word = object_cursor_at(object, address);

	if (slot->kind == SLOT_ADDRESS || slot->kind == SLOT_CALL || slot->kind == SLOT_TLS_MODULE)
		return 0;
	return cursor_signed(&word, size);
}

static void add_slot(struct object *object, const struct object_section *table,
		     const GElf_Rela *entry, enum slot_kind kind)
{
	struct slot slot = { .kind = kind, .address = entry->r_offset, .is_defined = true };
	size_t link = table->header.sh_link;
	GElf_Sym symbol = { 0 };

	if (GELF_R_SYM(entry->r_info)) {
		if (link >= object->sections.count ||
		    !gelf_getsym(object_table(object, link), (int)GELF_R_SYM(entry->r_info),
				 &symbol))
			return;
		slot.is_defined = symbol.st_shndx != SHN_UNDEF;
		slot.name = object_string(object, object->sections.items[link].header.sh_link,
					  symbol.st_name);
		if (!slot.name)
			return;
	}
	slot.addend =
		table->header.sh_type == SHT_REL ? stored_addend(object, &slot) : entry->r_addend;
	slot.value = symbol.st_value + (uint64_t)slot.addend;
	ARENA_PUSH(&object->arena, object->slots, slot);
}

static void add_slots(struct object *object, const struct object_section *table)
{
	const struct arch_relocations *known = &object->arch->relocations;
	const unsigned types[] = {
		[SLOT_ADDRESS] = known->address,
		[SLOT_CALL] = known->call,
		[SLOT_CHOICE] = known->choice,
		[SLOT_TLS_OFFSET] = known->tls_offset,
		[SLOT_TLS_MODULE] = known->tls_module,
		[SLOT_TLS_DESCRIPTOR] = known->tls_descriptor,
	};
	GElf_Rela entry;

	for (size_t i = 0; object_relocation(object, table, i, &entry); i++)
		for (size_t kind = 0; kind < ARRAY_LENGTH(types); kind++)
			if (GELF_R_TYPE(entry.r_info) == types[kind])
				add_slot(object, table, &entry, kind);
}

const struct slots *object_slots(struct object *object)
{
	if (object->slots)
		return object->slots;
	object->slots = ARENA_NEW(&object->arena, struct slots);
	FOR_EACH(table, &object->sections)
		if (table->header.sh_flags & SHF_ALLOC)
			add_slots(object, table);
	return object->slots;
}

const struct slot *object_slot_named(struct object *object, enum slot_kind kind, const char *name)
{
	const struct slots *slots = object_slots(object);

	FOR_EACH(slot, slots)
		if (slot->kind == kind && slot->name && strcmp(slot->name, name) == 0)
			return slot;
	return NULL;
}

const struct slot *object_slot_at(struct object *object, uint64_t address)
{
	const struct slots *slots = object_slots(object);

	FOR_EACH(slot, slots)
		if (slot->address == address)
			return slot;
	return NULL;
}
