/*
 * The steps that run an action at a site, and those that follow a call on a stack from end to end.
 */
#include "resolve/plans/planner.h"

#include "plan/inexact.h"

struct site_action *planner_lower_at(struct planner *planner, struct action_request request,
				     struct site *site)
{
	bool reads_vectors = planner->builder.reads_vectors;
	struct site_action action;

	request.site = site;
	planner->builder.reads_vectors =
		planner->options->jump && !module_kernel(site->module) &&
		!symbols_is_go_function(module_symbols(site->module), site->address);
	if (!action_lower(planner, &request, &action) && planner_pass_prologue(planner, site))
		action_lower(planner, &request, &action);
	planner->builder.reads_vectors = reads_vectors;
	return planner_add_action(planner, &action);
}

static struct step start_step(struct planner *planner, const struct function *function,
			      uint64_t address, struct call *call)
{
	return (struct step){ .kind = STEP_ENTER,
			      .address = address,
			      .frame = function_frame_at(planner, function, address),
			      .call = call,
			      .once_per_call = true };
}

/* The call that saves entry values for every site inside a function. */
static struct call *watch_entry(struct planner *planner, const struct function *function)
{
	struct call **call =
		(struct call **)table_slot_number(&planner->entry_watches, (uintptr_t)function);

	if (*call)
		return *call;
	*call = planner_add_call(planner, NULL);
	planner_add_step(planner, function->module,
			 start_step(planner, function, function->extent.entry, *call));
	/* Only its exits can show that no other call is live in the same frame. */
	if (function->code && !function->runtime.moves_stacks && !planner->options->trampoline &&
	    planner_switches_stacks(planner, function->module)) {
		(*call)->kind = CALL_ON_THREAD;
		error_free(planner_follow_exits(
			planner, function,
			&(struct exit_actions){ .call = *call, .only_entered = true }));
	}
	return *call;
}

const struct expr *planner_guard_of(struct planner *planner, const struct site *site)
{
	const struct function *function =
		site->condition ? planner_function_at(planner, site->module, site->address) : NULL;

	if (!function || !function->code)
		return NULL;
	return expr_binary_constant(
		&planner->builder, site->condition == SITE_IF_TRUE ? EXPR_NOT_EQUAL : EXPR_EQUAL,
		code_branch_condition(function->code, &planner->builder, site->address), 0);
}

/* Windows and trees go by the task, and must learn of the calls that a panic has ended. */
static void join_task(struct planner *planner, const struct function *function,
		      const struct site_action *action)
{
	if (action->kind == ACTION_WINDOW_OPEN && function->runtime.sampled_task)
		planner->plan->window->sampled_task = function->runtime.sampled_task;
	if (action->call && action->call->probe &&
	    (action_has_window(action) || action->is_in_flow || action->call->timeout_action))
		runtime_watch_panics(planner, function);
}

void planner_run_at(struct planner *planner, const struct site *site, struct site_action *action)
{
	struct step step = { .kind = STEP_RUN,
			     .address = site->address,
			     .action = action,
			     .guard = planner_guard_of(planner, site),
			     .semaphore = site->marker ? site->marker->semaphore : 0,
			     .once_per_call = site->kind == SITE_ENTRY };
	bool needs_entry = action_needs_entry(action);
	const struct function *function =
		needs_entry || action_has_window(action) || action->is_in_flow
			? planner_function_at(planner, site->module, site->address)
			: NULL;

	if (function && step.once_per_call && site->address == function->extent.entry) {
		action_drop_entry(planner, action);
	} else if (function && needs_entry) {
		step.call = watch_entry(planner, function);
		action_bind_call(planner, action, step.call);
	}
	if (function && (step.call || (action->is_in_flow && function->code)))
		step.frame = function_frame_at(planner, function, site->address);
	if (function)
		join_task(planner, function, action);
	if (site->ignores_jumps && !step.once_per_call &&
	    !planner_ignore_jumps(planner, site->module, &step))
		action->probe->inexact = INEXACT_RUNS;
	planner_add_step(planner, site->module, step);
}

void planner_start_calls(struct planner *planner, const struct call_request *request,
			 struct site_action *entry, struct site_action *end, struct step start)
{
	struct call *call = start.call;

	if (request->end.moment == MOMENT_TIMEOUT && !call->timeout_action) {
		call->timeout_action = end;
		call->timeout = request->timeout;
		planner_add_step_to(planner, end->binary->module, HOOK_TIMER,
				    (struct step){ .kind = STEP_EXPIRE,
						   .address = start.address,
						   .action = end,
						   .call = call });
	}
	start.kind = STEP_ENTER;
	if (entry) {
		struct step run = start;

		action_drop_entry(planner, entry);
		entry->call = call;
		run.kind = STEP_RUN;
		run.action = entry;
		planner_add_step(planner, end->binary->module, run);
		start.admits = entry->filter;
	}
	planner_add_step(planner, end->binary->module, start);
}

struct error *planner_follow_calls(struct planner *planner, const struct function *function,
				   struct site site, const struct call_request *request)
{
	struct site_action *entry =
		request->entry.probe ? planner_lower_at(planner, request->entry, &site) : NULL;
	struct exit_actions exits = { .call = planner_add_call(planner, request->end.probe),
				      .only_entered = request->only_entered };
	struct action_request end = request->end;

	exits.call->kind = module_kernel(function->module)  ? CALL_IN_KERNEL
			   : function->runtime.moves_stacks ? CALL_ON_MOVING_STACK
							    : CALL_ON_THREAD;
	exits.call->stack_top_address = function->runtime.stack_top_address;
	exits.at_return = exits.at_lost_jump = planner_lower_at(planner, end, &site);
	action_bind_call(planner, exits.at_return, exits.call);
	if (end.moment != MOMENT_TIMEOUT) {
		end.moment = MOMENT_TAIL_CALL;
		exits.at_lost_jump = planner_lower_at(planner, end, &site);
		action_bind_call(planner, exits.at_lost_jump, exits.call);
	}
	planner_start_calls(planner, request, entry, exits.at_return,
			    start_step(planner, function, site.address, exits.call));
	join_task(planner, function, entry ?: exits.at_return);
	planner_add_root(planner, function, entry, exits.at_return);
	TRY(planner_trace_path(planner, function, &site, end.probe->span, exits.call));
	return planner_follow_exits(planner, function, &exits);
}
