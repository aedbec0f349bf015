/* The CFI and the exidx tables of an ELF file: one step up a stack from each of its functions. */
#include "fuzz.h"

#include "unwind/describe.h"

enum {
	FUNCTION_LIMIT = 32,
	STEPS_IN_FUNCTION = 3,
	STACK_START = 0x70000000,
};

static void take_step(struct frame_step_query *query, struct frame_steps *steps, struct bytes stack)
{
	const struct arch *arch = object_arch(query->object);
	struct walk walk = { .arch = arch,
			     .known = UINT64_MAX,
			     .is_interrupted = query->is_interrupted,
			     .stack = stack,
			     .stack_start = STACK_START,
			     .code_mask = UINT64_MAX };
	struct frame_step step = frame_step_describe(query, steps);
	enum stack_end end;

	for (size_t i = 0; i < ARCH_REGISTER_LIMIT; i++)
		walk.registers[i] = STACK_START + 8 * i;
	walk_step(&walk, &step, 0, &end);
}

static void walk_functions(struct object *object, struct bytes stack)
{
	AUTO_ARENA struct arena arena = { 0 };
	CLEANUP(frame_steps_free) struct frame_steps steps = { .builder.arena = &arena };
	struct frame_step_query query = { .object = object,
					  .frames = frame_table_create(object, NULL, NULL) };
	struct symbols *symbols = symbols_load(object, NULL, NULL);
	size_t count = 0;

	FOR_EACH(symbol, symbols_all(symbols)) {
		if (symbol->kind != SYMBOL_FUNCTION || count++ >= FUNCTION_LIMIT)
			continue;
		query.symbol = symbol;
		for (uint64_t i = 0; i < STEPS_IN_FUNCTION; i++) {
			query.address = symbol->address + symbol->size / STEPS_IN_FUNCTION * i;
			query.is_interrupted = i != 1;
			take_step(&query, &steps, stack);
		}
	}
	symbols_free(symbols);
	frame_table_destroy(query.frames);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct object *object;

	if (succeeded(object_open_memory("input", (struct bytes){ data, size }, &object))) {
		walk_functions(object, (struct bytes){ data, size });
		object_close(object);
	}
	return 0;
}
