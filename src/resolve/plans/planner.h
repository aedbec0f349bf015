/* What the parts of plan_make() share. */
#pragma once

#include "disasm/code.h"
#include "module/kernel_image.h"
#include "resolve/names/best_source.h"
#include "resolve/plans/make_plan.h"
#include "resolve/plans/runtime.h"
#include "resolve/values/surroundings.h"

/* Which end of a window a probe is. */
enum window_role {
	WINDOW_NONE,
	WINDOW_OPEN,
	WINDOW_CLOSE,
};

/* With --callees, a function whose probed calls are trees. */
struct tree_root {
	const struct function *function;
	const struct site_action *end;
};

struct planner {
	struct arena *arena;
	struct expr_builder builder;
	const struct plan_options *options;
	struct module_finder *finder;
	struct trace_plan *plan;
	bool may_hoist;
	struct table probes;	       /* by name */
	struct probe *window_probe;    /* both ends of a window count as one probe */
	struct table binaries;	       /* by module */
	struct table aggregations;     /* by spec */
	struct table schemas;	       /* by probe, a vector of those that its sites have */
	struct table hooks;	       /* by module, kind and address */
	struct table functions;	       /* by module and entry */
	struct table entry_watches;    /* calls that only save entry values, by function */
	struct table runtimes;	       /* by module */
	struct table watched_runtimes; /* the modules whose panics have steps */
	struct table suspending;       /* the functions whose exits have a STEP_SUSPEND */
	struct surroundings surroundings;
	struct table watches;	      /* for $within(), by the function as it was typed */
	struct table saved_values;    /* by call and expression, their places from 1 */
	struct table nonlocal_exits;  /* the modules and functions that have been asked for those */
	struct table stack_switchers; /* by module, 1 more than planner_switches_stacks() */
	struct table path_runs;	      /* by probe, for resumable calls with a $path */
	uint32_t bypass_count;
	unsigned watchpoint_count, watch_registers; /* hooks, and what they take of one CPU */
	VECTOR(struct tree_root) roots;
};

/* planner.c */

void planner_free(struct planner *planner);

/* A name that is taken gets a number. */
struct probe *planner_add_probe(struct planner *planner, const char *name,
				const struct probe_spec *spec);
struct binary *planner_binary(struct planner *planner, struct module *module);
struct site_action *planner_add_action(struct planner *planner, const struct site_action *action);
struct call *planner_add_call(struct planner *planner, struct probe *probe);

/* specs.c */

/* The function that a site's event is named after: as it was typed, if it was. May be NULL. */
const char *point_function(const struct point_spec *point, const struct site *site);

/* Finds the spec's sites, and adds its probes, actions and steps. */
MUST_CHECK struct error *planner_add_spec(struct planner *planner, const struct probe_spec *spec,
					  enum window_role role);

/* The function around a site, unless its calls cannot be followed. */
MUST_CHECK struct error *planner_function_to_follow(struct planner *planner, struct span span,
						    const struct site *site,
						    const struct function **function);

/* enclosures.c */

struct surroundings planner_surroundings(void);

/* Once every spec is planned, tells each enclosure which probes ask about it. */
MUST_CHECK struct error *planner_list_askers(struct planner *planner);

/* prepared.c */

/* Lowers the parts of a probe on a tracepoint that could not be lowered where the plan is run. */
MUST_CHECK struct error *planner_prepare_values(struct planner *planner,
						const struct probe_spec *spec);

/* paths.c */

/* Appends the sites of every line of the function that starts at `entry`, in any of its copies. */
MUST_CHECK struct error *planner_find_lines(struct planner *planner, const struct site *entry,
					    struct span span, struct sites *lines);

/* Makes a step that finds its call into one that adds a line to that call's path. */
void planner_pass_line(struct planner *planner, const struct site *line, struct step step);

/* Adds those for a call on a stack, if it has a path. */
MUST_CHECK struct error *planner_trace_path(struct planner *planner,
					    const struct function *function,
					    const struct site *entry, struct span span,
					    struct call *call);

/* search.c */

/* Appends the point's sites. Finding none is an error, which says why. */
MUST_CHECK struct error *planner_find_sites(struct planner *planner, const struct point_spec *point,
					    struct sites *sites);

/* fields.c */

/* With no shape, it is a signed integer of 64 bits. */
const struct capture *planner_scalar(struct planner *planner, const struct expr *value,
				     const struct shape *shape);

/*
 * An expression may make sense at only some of a probe's sites, and is unavailable at the others.
 * This keeps, for each of a probe's expressions, its first error until it has worked somewhere.
 */
struct verdict {
	struct error *error;
	bool has_worked;
};

struct verdicts {
	VECTOR_OF(struct verdict);
};

/* Frees the verdicts, and returns the error of the first expression that worked nowhere. */
MUST_CHECK struct error *verdicts_close(struct verdicts *verdicts);

struct action_request {
	struct probe *probe;
	const struct probe_spec *spec;
	const struct site *site;
	enum moment moment;
	enum schema_kind kind;
	struct verdicts *verdicts; /* may be NULL */
	struct verdict *of_filter; /* where there are none, one for the filter alone; may be NULL */
	enum window_role role;
	const struct variable *result; /* `$retval`, if it is not that of the site's function */
};

/* Fills in all of `action` but its id and its call. False if it must wait for the prologue. */
bool action_lower(struct planner *planner, const struct action_request *request,
		  struct site_action *action);

/* event_source.c */

/* For the schema of a site's events, which have these arguments. */
struct schema_source planner_describe_source(struct planner *planner,
					     const struct action_request *request,
					     const struct captures *arguments);

/* entry.c */

bool action_needs_entry(const struct site_action *action);

/* Makes `call` the action's, and has it save what the action wants from the entry. */
void action_bind_call(struct planner *planner, struct site_action *action, struct call *call);

/* A capture that runs at the entry itself, and so reads its entry values directly. */
const struct capture *capture_without_entry(struct expr_builder *builder,
					    const struct capture *capture);

/* Makes an action that runs at the entry itself read its entry values directly. */
void action_drop_entry(struct planner *planner, struct site_action *action);

/* functions.c */

struct function {
	struct module *module;
	struct function_extent extent;
	struct code *code;   /* NULL in the kernel, or if it cannot be decoded */
	const char *problem; /* and then, why */
	struct runtime runtime;
};

/* The decoded function around an address; NULL if none is known. */
const struct function *planner_function_at(struct planner *planner, struct module *module,
					   uint64_t address);
void planner_free_functions(struct planner *planner);

/* Moves an entry to the end of its function's prologue. False if no function is known there. */
bool planner_pass_prologue(struct planner *planner, struct site *site);

/* What tells a call of `function` from others, at an instruction of it. */
const struct expr *function_frame_at(struct planner *planner, const struct function *function,
				     uint64_t address);

/* The same where the stack is as the caller left it: at the entry, or at an exit. */
const struct expr *function_bare_frame(struct planner *planner, const struct function *function);

/* Whether a jump to the hook is on the way from the entry, and so is no turn of a loop. */
static inline bool jump_is_in_prologue(const struct function *function, const struct transfer *jump,
				       const struct hook *hook)
{
	return jump->address >= function->extent.entry && jump->address < hook->address;
}

/* calls.c */

/* What to do at the two ends of the calls of one copy of a function. */
struct call_request {
	struct action_request entry; /* has no probe if the entry gives no event */
	struct action_request end;
	uint64_t timeout;  /* if the end is at MOMENT_TIMEOUT */
	bool only_entered; /* an end whose entry was not seen is of no interest */
};

/*
 * Lowers a request at a site, or at the end of the prologue if that is where its values are.
 * `site` is moved to match.
 */
struct site_action *planner_lower_at(struct planner *planner, struct action_request request,
				     struct site *site);

/* Not 0 where a site is passed; NULL if it always is, or its code cannot be read. */
const struct expr *planner_guard_of(struct planner *planner, const struct site *site);

/*
 * Adds the steps that run an action at a site, and those that save the entry values that it needs.
 */
void planner_run_at(struct planner *planner, const struct site *site, struct site_action *action);

/* Adds the steps at a call's start, which are like `start`, and the timer of a timeout. */
void planner_start_calls(struct planner *planner, const struct call_request *request,
			 struct site_action *entry, struct site_action *end, struct step start);

MUST_CHECK struct error *planner_follow_calls(struct planner *planner,
					      const struct function *function, struct site site,
					      const struct call_request *request);

/* callees.c */

/* Those of a filter's `&&` terms that can be decided only at the return, or the others; or NULL. */
const struct syntax *filter_part(struct arena *arena, const struct syntax *filter, bool at_end);

/* Has a call's callees watched, if they are wanted and both its ends give events. */
void planner_add_root(struct planner *planner, const struct function *function,
		      const struct site_action *entry, const struct site_action *end);

/* Once every spec is planned. */
MUST_CHECK struct error *planner_add_callees(struct planner *planner);

/* exits.c */

struct exit_actions {
	struct call *call;
	struct site_action *at_return;
	struct site_action *at_lost_jump; /* at a tail call that cannot be followed */
	bool only_entered;		  /* a return whose entry was not seen is of no interest */
};

/* Not 0 where a way out is taken and leaves the function; NULL if it always does. */
const struct expr *transfer_leaves(struct expr_builder *builder, const struct function *function,
				   const struct transfer *jump);

/* The definition that the loader binds a name to, or NULL; and in `module`, whose it is. */
const struct symbol *module_find_import(struct module **module, const char *name);

/* Adds the steps at every exit of a function, and of those that it tail-calls. */
MUST_CHECK struct error *planner_follow_exits(struct planner *planner,
					      const struct function *function,
					      const struct exit_actions *actions);

/* The part of planning that userbpf/ does. */
struct handler_planner {
	/* Has the action call its spec's handler. After an error, some inputs are unavailable. */
	struct error *(*add_inputs)(struct planner *planner, struct site_action *action,
				    const struct probe_spec *spec,
				    const struct named_captures *arguments);
	/* Once every spec is planned. */
	struct error *(*add_services)(struct planner *planner);
};

/* detours.c */

/* Has a step run only when no jump led to its address. False if the code cannot be read. */
bool planner_ignore_jumps(struct planner *planner, struct module *module, struct step *step);

/* Moves a hook off a nop that the kernel cannot probe safely, if it is on one and can be moved. */
void planner_detour(struct planner *planner, struct hook *hook);

/* hooks.c */

/* Adds a step to the hook on the instruction, or the tracepoint, at its address. */
void planner_add_step(struct planner *planner, struct module *module, struct step step);
void planner_add_step_to(struct planner *planner, struct module *module, enum hook_kind kind,
			 struct step step);

/* Whether any step has been added for that instruction of a program. */
bool planner_has_hook(const struct planner *planner, const struct module *module, uint64_t address);

/* Orders the hooks and their steps, and moves each to the best instruction for it. */
MUST_CHECK struct error *planner_place_hooks(struct planner *planner);

/* writes.c */

/* Adds the probe of an E%write, and its watchpoints. */
MUST_CHECK struct error *planner_add_write(struct planner *planner, const struct probe_spec *spec,
					   enum window_role role, struct verdicts *verdicts);

/* semaphores.c */

/* Adds a STEP_SEMAPHORE for each semaphore that needs one. */
void planner_watch_semaphores(struct planner *planner);

/* marks.c */

/* Whether its code may run in coroutines that the program makes with swapcontext() or Boost. */
bool planner_switches_stacks(struct planner *planner, struct module *module);

/* Not 0 if a thread is on a coroutine's stack, or cannot be placed and the module makes those. */
const struct expr *planner_is_off_thread(struct planner *planner, struct module *module);

/* Gives the steps their marks, once the hooks are in their places. */
void planner_mark_calls(struct planner *planner);
