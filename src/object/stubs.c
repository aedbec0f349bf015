/*
 * Linkers order and pad their PLTs differently, so an entry is known by what it does: it jumps
 * through a slot of the GOT, and the slot's relocation names the function.
 */
#include "object/stubs.h"

#include "base/cursor.h"
#include "base/memory.h"
#include "base/table.h"
#include "object/internal.h"
#include "object/slots.h"

struct stub {
	uint64_t address;
	struct cursor code; /* from its start */
	uint64_t got;	    /* what i386's position-independent entries find in %ebx */
};

/* Each of these gives the address of the slot, or 0 if the code is no entry. */

/* The operand of the first `jmp *`, whose addressing byte is `mode`. */
static bool x86_jump_operand(struct cursor *code, uint8_t mode, int64_t *operand)
{
	const uint8_t jump[] = { 0xff, mode };
	const uint8_t *found = memmem(code->data, code->size, jump, sizeof(jump));

	if (!found)
		return false;
	cursor_seek(code, (size_t)(found - code->data) + sizeof(jump));
	*operand = cursor_signed(code, 4);
	return !code->failed;
}

static uint64_t x86_64_slot(struct stub stub)
{
	int64_t operand;

	if (!x86_jump_operand(&stub.code, 0x25, &operand))
		return 0;
	return stub.address + stub.code.offset + (uint64_t)operand;
}

static uint64_t i386_slot(struct stub stub)
{
	int64_t operand;

	if (x86_jump_operand(&stub.code, 0xa3, &operand))
		return (uint32_t)(stub.got + (uint64_t)operand);
	return x86_jump_operand(&stub.code, 0x25, &operand) ? (uint32_t)operand : 0;
}

/* adrp x16, PAGE; ldr x17, [x16, #OFFSET] */
static uint64_t arm64_slot(struct stub stub)
{
	uint32_t adrp = cursor_u32(&stub.code), load = cursor_u32(&stub.code);
	int64_t pages = sign_extend((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), 21);

	if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
		return 0;
	return (stub.address & ~UINT64_C(0xfff)) + ((uint64_t)pages << 12) +
	       (uint64_t)(load >> 10 & 0xfff) * 8;
}

/* add ip, pc, #A << 20; add ip, ip, #B << 12; ldr pc, [ip, #C]! */
static uint64_t arm_slot(struct stub stub)
{
	uint32_t high = cursor_u32(&stub.code), middle = cursor_u32(&stub.code);
	uint32_t load = cursor_u32(&stub.code);

	if (high >> 8 != 0xe28fc6 || middle >> 8 != 0xe28cca || load >> 12 != 0xe5bcf)
		return 0;
	return stub.address + 8 + ((high & 0xff) << 20) + ((middle & 0xff) << 12) + (load & 0xfff);
}

static const struct stub_format {
	const struct arch *arch;
	unsigned size, alignment;
	uint64_t (*slot)(struct stub stub);
} formats[] = {
	{ &arch_x86_64, 16, 16, x86_64_slot },
	{ &arch_i386, 16, 16, i386_slot },
	{ &arch_arm64, 16, 4, arm64_slot },
	{ &arch_arm, 12, 4, arm_slot },
};

static const struct stub_format *format_of(const struct object *object)
{
	for (size_t i = 0; i < ARRAY_LENGTH(formats); i++)
		if (formats[i].arch == object->arch)
			return &formats[i];
	return NULL;
}

uint64_t stub_slot_at(const struct object *object, uint64_t address)
{
	const struct stub_format *format = format_of(object);
	struct bytes code = object_bytes_at(object, address);
	struct stub stub = { .address = address };
	const char *section;
	struct range range;

	if (!format || !object_section_at(object, address, &section, &range) ||
	    !(string_starts_with(section, ".plt") || strcmp(section, ".iplt") == 0))
		return 0;
	stub.code = cursor_over((struct bytes){ code.data, MIN(code.size, format->size) }, false);
	object_dynamic_entry(object, DT_PLTGOT, &stub.got);
	return format->slot(stub);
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
		struct stub stub = {
			.address = section->header.sh_addr + at,
			.code = cursor_over((struct bytes){ section->stored.data + at, size },
					    false),
			.got = search->got,
		};
		const char *name = table_get_number(&search->names, format->slot(stub));

		if (name)
			VECTOR_PUSH(search->symbols,
				    (struct symbol){
					    .name = arena_format(search->arena, "%s@plt", name),
					    .address = stub.address,
					    .size = size,
					    .kind = SYMBOL_FUNCTION,
					    .is_stub = true });
	}
}

void stubs_find(struct object *object, struct arena *arena, struct symbol_list *symbols)
{
	struct stub_search search = { .format = format_of(object),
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
