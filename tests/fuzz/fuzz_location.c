/* DWARF expressions: compiled for the architecture that the first byte picks, then run. */
#include "fuzz.h"

#include "ir/dwarf_expression.h"
#include "ir/interpret.h"

static bool read_register(UNUSED const struct machine *self, unsigned number, uint64_t *value)
{
	*value = number * UINT64_C(0x8123456789abcdef);
	return true;
}

static bool read_memory(UNUSED const struct machine *self, UNUSED enum address_space space,
			uint64_t address, void *buffer, size_t size)
{
	memset(buffer, (int)(address >> 3), size);
	return address % 5 != 0;
}

static const struct expr *frame_base(struct dwarf_environment *self)
{
	return expr_register(self->builder, self->arch->frame_pointer);
}

static const struct expr *entry_value(struct dwarf_environment *self, const struct expr *value)
{
	return expr_entry(self->builder, value);
}

static bool base_type(UNUSED struct dwarf_environment *self, uint64_t offset,
		      struct stack_type *type)
{
	*type = (struct stack_type){ .encoding = offset % 4, .size = (unsigned)(offset / 4 % 32) };
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_ARENA struct arena arena = { 0 };
	CLEANUP(expr_builder_free) struct expr_builder builder = { .arena = &arena };
	struct machine machine = { .read_register = read_register, .read_memory = read_memory };
	struct dwarf_environment environment = { .builder = &builder,
						 .reference_size = 4,
						 .frame_base = frame_base,
						 .frame_address = frame_base,
						 .entry_value = entry_value,
						 .base_type = base_type };
	const struct place *place;

	if (size == 0)
		return 0;
	machine.at_entry = &machine;
	environment.arch = arch_from_name(data[0] % 2 ? "i386" : "x86_64");
	place = dwarf_expression_place(&environment, (struct bytes){ data + 1, size - 1 });
	place = place_part(&builder, place, data[0] / 2, UINT64_MAX);
	expr_interpret(place_read(&builder, place, 64, false), &machine);
	return 0;
}
