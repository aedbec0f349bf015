/* Makes a plan: the specs, then the window, then what those need. */
#include "resolve/plans/planner.h"

static const struct aggregation *aggregation_of(struct planner *planner,
						const struct probe_spec *spec)
{
	struct aggregation **known;

	if (!spec->actions.count)
		return NULL;
	known = (struct aggregation **)table_slot_number(&planner->aggregations, (uintptr_t)spec);
	if (*known)
		return *known;
	*known = ARENA_MAKE(planner->arena, struct aggregation, .has_keys = spec->keys.count > 0);
	FOR_EACH(action, &spec->actions)
		ARENA_PUSH(planner->arena, &(*known)->statistics,
			   (struct wanted_statistic){ action->kind, action->key, action->scale });
	return *known;
}

struct probe *planner_add_probe(struct planner *planner, const char *name,
				const struct probe_spec *spec)
{
	struct probe *probe = ARENA_MAKE(
		planner->arena, struct probe, .name = name, .span = spec->point.span,
		.aggregation = aggregation_of(planner, spec), .index = planner->plan->probes.count,
		.is_wildcard = spec->point.has_wildcards);

	for (unsigned number = 1; table_get_string(&planner->probes, probe->name); number++)
		probe->name = arena_format(planner->arena, "%s_%u", name, number);
	*table_slot_string(&planner->probes, probe->name) = probe;
	return *ARENA_PUSH(planner->arena, &planner->plan->probes, probe);
}

struct binary *planner_binary(struct planner *planner, struct module *module)
{
	struct binary **binary =
		(struct binary **)table_slot_number(&planner->binaries, (uintptr_t)module);
	const struct kernel_image *image = module_kernel(module);

	if (*binary)
		return *binary;
	*binary = ARENA_MAKE(planner->arena, struct binary, .index = planner->plan->binaries.count,
			     .path = module_path(module), .arch = module_arch(module),
			     .module = module);
	if (image)
		(*binary)->kind = image->tracepoints.count ? BINARY_TRACEPOINTS
				  : image->name		   ? BINARY_KERNEL_MODULE
							   : BINARY_KERNEL;
	return *ARENA_PUSH(planner->arena, &planner->plan->binaries, *binary);
}

struct site_action *planner_add_action(struct planner *planner, const struct site_action *action)
{
	struct site_action *added = arena_copy(planner->arena, action, sizeof(*action));

	added->id = planner->plan->id_count++;
	return *ARENA_PUSH(planner->arena, &planner->plan->actions, added);
}

struct call *planner_add_call(struct planner *planner, struct probe *probe)
{
	struct call *call = ARENA_MAKE(planner->arena, struct call, .probe = probe,
				       .id = planner->plan->id_count++);

	return *ARENA_PUSH(planner->arena, &planner->plan->calls, call);
}

static struct error *check_window_probe(const struct probe_spec *spec, enum window_role role)
{
	if (spec->point.kind == POINT_TIMEOUT)
		return error_at(spec->point.span, "a timeout cannot open or close a window");
	if (spec->actions.count)
		return error_hint(error_at(spec->point.span, "a window's probe cannot have a `do`"),
				  "give the aggregate as a probe of its own");
	if (role == WINDOW_CLOSE && spec->arguments.count)
		return error_hint(error_at(spec->arguments.items[0].span,
					   "a window's event has only the values of --from"),
				  "--to may have a filter; for its values, give it as a probe too");
	return NULL;
}

static struct error *plan_window(struct planner *planner, const struct window_options *options)
{
	const struct probe_spec *from = options->from, *to = options->to;

	TRY(check_window_probe(from, WINDOW_OPEN));
	if (to)
		TRY(check_window_probe(to, WINDOW_CLOSE));
	else if (from->point.kind != POINT_ENTRY)
		return error_hint(
			error_at(from->point.span, "--during needs a function"),
			"any other place can open a window with --from, and close it with --to");
	planner->plan->window =
		ARENA_MAKE(planner->arena, struct window, .after = options->after,
			   .follows_calls = !to, .filter_id = planner->plan->id_count++);
	TRY(planner_add_spec(planner, from, WINDOW_OPEN));
	planner->window_probe->follows_calls = true;
	return to ? planner_add_spec(planner, to, WINDOW_CLOSE) : NULL;
}

void planner_free(struct planner *planner)
{
	planner_free_functions(planner);
	expr_builder_free(&planner->builder);
	table_free(&planner->probes);
	table_free(&planner->binaries);
	table_free(&planner->aggregations);
	table_free(&planner->schemas);
	table_free(&planner->hooks);
	table_free(&planner->entry_watches);
	table_free(&planner->runtimes);
	table_free(&planner->suspending);
	table_free(&planner->watches);
	table_free(&planner->saved_values);
	table_free(&planner->nonlocal_exits);
	table_free(&planner->stack_switchers);
	table_free(&planner->path_runs);
	table_free(&planner->watched_runtimes);
}

struct error *plan_make(struct arena *arena, const struct probe_specs *specs,
			struct module_finder *finder, const struct plan_options *options,
			struct trace_plan *plan)
{
	CLEANUP(planner_free)
	struct planner planner = { .arena = arena,
				   .builder = { .arena = arena },
				   .options = options,
				   .finder = finder,
				   .plan = plan,
				   .surroundings = planner_surroundings(),
				   .may_hoist = specs->count == 1 && !options->flow &&
						!options->no_slide };
	const struct trace_plan earlier = *plan;

	plan->hooks = (__typeof__(plan->hooks)){ 0 };
	plan->tracks_frames |= options->flow;
	FOR_EACH(probe, &plan->probes)
		*table_slot_string(&planner.probes, (*probe)->name) = *probe;
	FOR_EACH(spec, specs)
		TRY(planner_add_spec(&planner, spec, WINDOW_NONE));
	FOR_EACH(spec, options->deferred ?: &(struct probe_specs){ 0 })
		TRY(planner_prepare_values(&planner, spec));
	if (options->window.from)
		TRY(plan_window(&planner, &options->window));
	if (options->handlers)
		TRY(options->handlers->add_services(&planner));
	if (options->window.after && !plan->window)
		return error_usage("--after needs a window, and the BPF program opens none");
	TRY(planner_add_callees(&planner));
	TRY(planner_list_askers(&planner));
	planner_watch_semaphores(&planner);
	TRY(planner_place_hooks(&planner));
	FOR_EACH(hook, &earlier.hooks)
		ARENA_PUSH(arena, &plan->hooks, *hook);
	return NULL;
}
