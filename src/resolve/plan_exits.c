/* Follows a call to wherever it can end: its own returns, and those of what it tail-calls. */
#include "resolve/planner.h"

#include "base/memory.h"

/* How many functions one call is followed into. A jump to any more is reported where it is. */
enum {
	FOLLOWED_LIMIT = 64
};

struct followed {
	const struct function *function;
	unsigned depth;
	bool has_arrival;
};

struct follower {
	struct planner *planner;
	const struct exit_plans *plans;
	VECTOR(struct followed) functions; /* the probed one first */
};

static void add_step(struct follower *follower, const struct followed *in, struct step step)
{
	step.call = follower->plans->call;
	if (!step.frame)
		step.frame = function_bare_frame(follower->planner, in->function);
	step.depth = in->depth;
	planner_add_step(follower->planner, in->function->module, HOOK_INSTRUCTION, step);
}

static bool is_own(const struct follower *follower, const struct followed *in)
{
	return in->depth == 0 && !follower->plans->only_entered;
}

/* Not 0 where an indirect jump is taken and leaves the function. */
static const struct expr *leaves(struct expr_builder *builder, const struct function *function,
				 const struct transfer *jump)
{
	const struct expr *guard = jump->condition ? jump->condition : expr_constant(builder, 1);

	if (jump->kind != TRANSFER_INDIRECT_JUMP || !jump->destination)
		return jump->condition;
	FOR_EACH(range, &function->extent.ranges) {
		const struct expr *distance = expr_binary(builder, EXPR_SUBTRACT, jump->destination,
							  expr_address(builder, range->start));

		guard = expr_conditional(builder,
					 expr_binary_constant(builder, EXPR_LESS_UNSIGNED, distance,
							      range->end - range->start),
					 expr_constant(builder, 0), guard);
	}
	return guard;
}

static void lose_sight(struct follower *follower, const struct followed *in,
		       const struct transfer *jump)
{
	bool surely_leaves = jump->kind == TRANSFER_JUMP || jump->destination;

	add_step(follower, in,
		 (struct step){ .kind = STEP_LEAVE,
				.address = jump->address,
				.guard = leaves(&follower->planner->builder, in->function, jump),
				.plan = follower->plans->at_lost_jump,
				.is_own_exit = is_own(follower, in) && surely_leaves,
				.loses_sight = true });
}

/* The function that the loader binds `name` to, in a process that has `caller`. */
static const struct function *find_import(struct planner *planner, struct module *caller,
					  const char *name, uint64_t *address)
{
	struct module_lists lists = { 0 };

	error_free(planner->finder->find(planner->finder, NULL, &lists));
	FOR_EACH(list, &lists) {
		if (!modules_contain(list, caller))
			continue;
		FOR_EACH(module, list) {
			const struct symbol *symbol = symbols_named(module_symbols(*module), name);

			if (!symbol || !(symbol->is_global || symbol->is_weak))
				continue;
			*address = symbol->address;
			return symbol->kind == SYMBOL_FUNCTION
				       ? planner_function_at(planner, *module, *address)
				       : NULL;
		}
	}
	return NULL;
}

/* The function that a jump lands in, and the address in it; NULL if that cannot be known. */
static const struct function *landing(struct planner *planner, struct module *module,
				      const struct transfer *jump, uint64_t *address)
{
	const struct symbol *stub;
	AUTO_FREE char *name = NULL;

	*address = jump->target;
	if (jump->kind == TRANSFER_JUMP)
		return planner_function_at(planner, module, *address);
	stub = jump->target ? symbols_at(module_symbols(module), jump->target) : NULL;
	if (!stub || !stub->is_stub)
		return NULL;
	name = string_format("%.*s", (int)strcspn(stub->name, "@"), stub->name);
	return find_import(planner, module, name, address);
}

static bool has_known_exits(struct planner *planner, const struct function *function)
{
	struct transfers exits = { 0 };

	return function->code && succeeded(code_exits(function->code, &planner->builder, &exits));
}

static struct followed *followed_into(struct follower *follower, const struct function *function,
				      unsigned depth)
{
	FOR_EACH(followed, &follower->functions)
		if (followed->function == function)
			return followed;
	if (follower->functions.count == FOLLOWED_LIMIT ||
	    !has_known_exits(follower->planner, function))
		return NULL;
	return ARENA_PUSH(follower->planner->arena, &follower->functions,
			  (struct followed){ .function = function, .depth = depth });
}

static void follow_jump(struct follower *follower, const struct followed *in,
			const struct transfer *jump)
{
	uint64_t address;
	const struct function *target =
		landing(follower->planner, in->function->module, jump, &address);
	struct followed *next = target ? followed_into(follower, target, in->depth + 1) : NULL;
	bool is_call = next && address == target->extent.entry;

	/* A jump back to the probed function starts a new call, which takes this one's frame. */
	if (!next || (is_call && next->depth == 0)) {
		lose_sight(follower, in, jump);
		return;
	}
	if (!is_call)
		return;
	add_step(follower, in,
		 (struct step){
			 .kind = STEP_JUMP, .address = jump->address, .guard = jump->condition });
	if (!next->has_arrival)
		add_step(follower, next,
			 (struct step){
				 .kind = STEP_ARRIVE, .address = address, .once_per_call = true });
	next->has_arrival = true;
}

/*
 * A return instruction is slow to probe, so its step may move back to one that is not. That could
 * put it before another probe's, or show a stack from too early, so it is only for a lone probe,
 * or for a return that cannot be probed at all, such as arm64's retaa.
 */
static void add_return(struct follower *follower, const struct followed *in,
		       struct transfer way_out)
{
	struct planner *planner = follower->planner;
	const struct arch *arch = module_arch(in->function->module);
	uint64_t moving = UINT64_C(1) << arch->stack_pointer | UINT64_C(1) << arch->program_counter;
	struct step step = { .kind = STEP_LEAVE,
			     .plan = follower->plans->at_return,
			     .is_own_exit = is_own(follower, in) };
	uint64_t registers = step_registers(&step);
	bool is_worth_moving = (planner->may_hoist && !step.plan->has_stack) ||
			       code_uprobe_obstacle(in->function->code, way_out.address);

	if (is_worth_moving && !(registers & moving) && !in->function->is_go)
		code_hoist(in->function->code, &planner->builder, registers, &way_out);
	step.address = way_out.address;
	step.guard = way_out.condition;
	step.frame = expr_offset(&planner->builder, function_bare_frame(planner, in->function),
				 way_out.stack_change);
	add_step(follower, in, step);
}

static struct error *follow_function(struct follower *follower, struct followed in)
{
	struct transfers exits = { 0 };

	TRY(code_exits(in.function->code, &follower->planner->builder, &exits));
	FOR_EACH(way_out, &exits) {
		if (way_out->kind == TRANSFER_RETURN)
			add_return(follower, &in, *way_out);
		else
			follow_jump(follower, &in, way_out);
	}
	return NULL;
}

static void use_trampoline(struct planner *planner, const struct function *function,
			   const struct exit_plans *plans)
{
	const struct arch *arch = module_arch(function->module);

	planner_add_step(
		planner, function->module, HOOK_TRAMPOLINE,
		(struct step){ .kind = STEP_LEAVE,
			       .address = function->extent.entry,
			       .frame = expr_register(&planner->builder, arch->stack_pointer),
			       .plan = plans->at_return,
			       .call = plans->call,
			       .is_own_exit = !plans->only_entered });
}

struct error *planner_follow_exits(struct planner *planner, const struct function *function,
				   const struct exit_plans *plans)
{
	struct follower follower = { .planner = planner, .plans = plans };

	/* The kernel throws no exceptions, so its own return probes are safe there. */
	if (planner->options->trampoline || module_kernel(function->module)) {
		use_trampoline(planner, function, plans);
		return NULL;
	}
	ARENA_PUSH(planner->arena, &follower.functions, (struct followed){ .function = function });
	for (size_t i = 0; i < follower.functions.count; i++)
		TRY(follow_function(&follower, follower.functions.items[i]));
	return NULL;
}
