/*
 * A call's mark is a hash of its return address and of the registers that it must preserve. It is
 * the same at the entry and at each exit, and is all that tells two calls in one frame apart.
 */
#include "resolve/plans/planner.h"

#include "arch/effects.h"
#include "disasm/register_usage.h"
#include "unwind/frame_address.h"

#define MARK_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

enum {
	ADDRESS_BYTES = 4, /* the high half of a return address may hold a signature */
};

/* Where a function has no frame of its own, its caller's registers are all in place. */
static void find_caller_registers(struct planner *planner, const struct function *function,
				  const struct expr *frame, uint64_t address,
				  const struct expr **registers)
{
	struct expr_builder *builder = &planner->builder;

	for (unsigned number = 0; number < ARCH_REGISTER_LIMIT; number++)
		registers[number] = expr_register(builder, number);
	if (frame != function_bare_frame(planner, function))
		frame_caller_registers_at(module_frames(function->module), builder, address,
					  registers);
}

static const struct expr *mark_at(struct planner *planner, const struct function *function,
				  const struct expr *frame, uint64_t address)
{
	struct expr_builder *builder = &planner->builder;
	const struct arch *arch = module_arch(function->module);
	const struct expr *registers[ARCH_REGISTER_LIMIT], *mark;

	find_caller_registers(planner, function, frame, address, registers);
	mark = arch->call_pushes
		       ? expr_load(builder, SPACE_USER,
				   expr_offset(builder, frame, -(int64_t)arch->call_pushes),
				   ADDRESS_BYTES)
		       : expr_extend(builder, registers[arch->return_address], 8 * ADDRESS_BYTES,
				     false);
	for (unsigned number = 0; number < ARCH_REGISTER_LIMIT; number++)
		if (arch->frames.decoder->preserved & register_bit(number))
			mark = expr_binary(builder, EXPR_XOR, registers[number],
					   expr_binary_constant(builder, EXPR_MULTIPLY, mark,
								MARK_MULTIPLIER));
	return mark;
}

struct switcher_search {
	bool is_program; /* a library that defines one only offers it */
	bool is_found;
};

static void note_switcher(void *closure, const char *name, bool is_defined)
{
	struct switcher_search *search = closure;

	if (search->is_program || !is_defined)
		search->is_found |=
			strcmp(name, "swapcontext") == 0 || strcmp(name, "jump_fcontext") == 0;
}

/* `debug` is the object's detached file, or NULL. */
static bool has_switcher(const struct object *object, const struct object *debug)
{
	struct switcher_search search = { .is_program = object_is_program(object) };

	object_visit_names(object, ".dynsym", note_switcher, &search);
	if (search.is_program)
		object_visit_names(debug ?: object, ".symtab", note_switcher, &search);
	return search.is_found;
}

/*
 * Libraries that have one mostly keep to stacks of their own, so only the module and its program
 * are asked. A library's probe does not wait for the program's debug file to be found.
 */
static bool switches_stacks(struct module *module)
{
	const struct modules *peers = module_peers(module);

	return has_switcher(module_object(module), module_detached_file(module)) ||
	       (peers->count && peers->items[0] != module &&
		has_switcher(module_object(peers->items[0]), NULL));
}

bool planner_switches_stacks(struct planner *planner, struct module *module)
{
	void **answer = table_slot_number(&planner->stack_switchers, (uintptr_t)module);

	if (!*answer)
		*answer = (void *)(uintptr_t)(1 + switches_stacks(module));
	return (uintptr_t)*answer - 1;
}

const struct expr *planner_is_off_thread(struct planner *planner, struct module *module)
{
	struct expr_builder *builder = &planner->builder;

	return expr_otherwise(builder, expr_context(builder, CONTEXT_OFF_STACK),
			      expr_constant(builder, planner_switches_stacks(planner, module)));
}

static bool needs_mark(const struct hook *hook, const struct step *step)
{
	const struct call *call = step->call;

	if (!call || call->kind != CALL_ON_THREAD || call->uses_trampoline ||
	    !hook->binary->arch->frames.decoder)
		return false;
	return step->kind == STEP_ENTER || step->kind == STEP_JUMP || step->kind == STEP_LEAVE ||
	       step->kind == STEP_PASS || (step->kind == STEP_RUN && !call->probe);
}

static void find_frame_record(struct planner *planner, const struct function *function,
			      uint64_t address, struct step *step)
{
	const struct arch *arch = module_arch(function->module);
	const struct expr *registers[ARCH_REGISTER_LIMIT];

	if (arch->frames.custom != CUSTOM_RECORD_ANYWHERE || !function->code)
		return;
	find_caller_registers(planner, function, step->frame, address, registers);
	step->caller_record = registers[arch->frame_pointer];
	if (code_sets_frame_pointer(function->code))
		step->link = registers[arch->return_address];
}

/* An entry must judge the call that it displaces, and a line a call whose exits are unwatched. */
static bool needs_stack_test(const struct hook *hook, const struct step *step)
{
	if (!hook_is_uprobe(hook->kind))
		return false;
	if (step->kind == STEP_ENTER)
		return step->mark;
	return step->kind == STEP_RUN && step->call && step->call->kind == CALL_BARE && !hook->task;
}

static void mark_step(struct planner *planner, const struct hook *hook, struct step *step)
{
	bool enters_flow = step_enters_thread(step) && step->action->is_in_flow;
	const struct function *function =
		needs_mark(hook, step) || enters_flow
			? planner_function_at(planner, hook->binary->module, hook->address)
			: NULL;

	if (function && enters_flow)
		find_frame_record(planner, function, hook->address, step);
	if (function && needs_mark(hook, step))
		step->mark = mark_at(planner, function, step->frame, hook->address);
	if (needs_stack_test(hook, step))
		step->is_off_thread = planner_is_off_thread(planner, hook->binary->module);
}

void planner_mark_calls(struct planner *planner)
{
	FOR_EACH(hook, &planner->plan->hooks)
		FOR_EACH(step, &(*hook)->steps)
			mark_step(planner, *hook, step);
}
