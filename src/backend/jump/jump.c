#include "backend/jump/jump.h"

#include <inttypes.h>
#include <poll.h>

#include "backend/jump/choice.h"
#include "backend/jump/merger.h"
#include "backend/jump/overdue.h"
#include "backend/jump/untrusted.h"
#include "backend/trap/guard/budget.h"
#include "backend/trap/stack_habits.h"
#include "backend/trap/trap.h"
#include "base/clock.h"
#include "base/memory.h"

enum {
	BUSY_WAIT = 1000000, /* nanoseconds; a target cannot wake us */
	IDLE_WAIT = 4000000,
};

/* Rows and stacks are known by their serials, so those of the two engines must differ. */
#define FIRST_JUMP_SERIAL (UINT64_C(1) << 56)

struct jump {
	struct backend backend;
	struct backend_setup setup;
	struct arena arena;
	struct choice choice;
	const struct trace_plan *plan;
	struct strings reasons; /* of both compilations */

	struct backend *trap;
	bool has_traps, has_jumps;
	bool counts_stacks; /* the hooks that do are among those that jump */

	struct bpf_environment environment;
	struct compilation compilation;
	struct native_image image;
	struct native_memory *memory;
	volatile struct control *control;
	struct patching patching;
	struct watch *watch;
	struct stack_habits habits;

	struct jump_meters meters;
	struct budget budget; /* where the trap back end has none that covers the meters */
	struct traced traced;
	uint64_t next_budget_check;

	bool sends_records[ENGINE_COUNT];
	struct merger merger;
	struct overdue overdue;
	bool has_timeouts, has_last_look;
	bool was_busy, is_detached; /* the second is set by another thread */
	bool has_all_events;	    /* and this is read by one */
	uint64_t end;		    /* when the hooks were stopped */
	uint64_t unsound_count;
};

static struct jump *jump_of(const struct backend *backend)
{
	return CONTAINER_OF(backend, struct jump, backend);
}

static bool has_step(const struct trace_plan *part, bool (*test)(const struct step *step))
{
	FOR_EACH(hook, &part->hooks)
		FOR_EACH(step, &(*hook)->steps)
			if (test(step))
				return true;
	return false;
}

static bool step_times_out(const struct step *step)
{
	return step->call && step->call->timeout_action;
}

static bool sends_records(const struct step *step)
{
	return step->edge || step_times_out(step) ||
	       (step->action && step->action->kind != ACTION_AGGREGATE);
}

/* Now that the cookies are known, and the traps have slid. */
static struct error *place_for_good(struct jump *jump, const struct trace_plan *traps)
{
	AUTO_VECTOR struct hook_sites sites = { 0 };

	FOR_EACH(program, &jump->compilation.programs)
		FOR_EACH(attachment, &program->attachments)
			VECTOR_PUSH(&sites, (struct hook_site){
						    attachment->hook, true,
						    .cookie = jump->image.cookies[attachment_index(
							    attachment)] });
	FOR_EACH(hook, &traps->hooks)
		if (hook_is_uprobe((*hook)->kind))
			VECTOR_PUSH(&sites, (struct hook_site){ .hook = *hook });
	patching_place(&jump->patching, &sites);
	FOR_EACH(site, &sites)
		if (site->obstacle)
			return error_hint(error_failure("cannot place the jump for 0x%" PRIx64
							" in %s: %s",
							site->hook->address,
							site->hook->binary->path, site->obstacle),
					  "leave out --jump, or the probes next to it");
	return NULL;
}

static struct error *compile_jumps(struct jump *jump, const struct trace_plan *part)
{
	jump->environment = jump_environment(&jump->setup.limits, part);
	jump->environment.reasons_taken = (uint32_t)jump->reasons.count;
	TRY(ebpf_compile(&jump->arena, part, &jump->environment, &jump->compilation));
	FOR_EACH(reason, &jump->compilation.reasons)
		ARENA_PUSH(&jump->arena, &jump->reasons, *reason);
	jump->backend.formats.layouts = jump->compilation.action_layouts;
	return native_translate(
		&jump->arena, &jump->compilation,
		&(struct native_options){ .follows_children = jump->setup.target->options.follows,
					  .meters_hooks = jump->setup.limits.budget.share > 0 },
		&jump->image);
}

static struct error *compile(struct backend *self, const struct trace_plan *plan)
{
	struct jump *jump = jump_of(self);
	const struct trace_plan *jumps = plan_part(&jump->arena, plan, self->engines, true);
	const struct trace_plan *traps = plan_part(&jump->arena, plan, self->engines, false);

	jump->plan = plan;
	jump->has_jumps = jumps->hooks.count;
	jump->has_traps = traps->hooks.count || !jump->has_jumps ||
			  waits_are_recorded(jump->setup.limits.waits, plan->window);
	jump->sends_records[ENGINE_JUMP] = has_step(jumps, sends_records);
	jump->has_timeouts = has_step(jumps, step_times_out);
	jump->counts_stacks = has_step(jumps, step_counts_stacks);
	jump->sends_records[ENGINE_TRAP] = has_step(traps, sends_records) || plan->window;
	if (jump->has_traps) {
		TRY(jump->trap->compile(jump->trap, traps));
		self->formats = jump->trap->formats;
		self->family_tag = jump->trap->family_tag;
		FOR_EACH(reason, self->formats.reasons)
			ARENA_PUSH(&jump->arena, &jump->reasons, *reason);
	}
	if (jump->has_jumps)
		TRY(compile_jumps(jump, jumps) ?: place_for_good(jump, traps));
	self->formats.reasons = &jump->reasons;
	jump->merger =
		(struct merger){ self->formats.layouts,
				 .event_limit =
					 plan->callees ? 0 : jump->setup.limits.event_limit };
	return NULL;
}

static void print(const struct backend *self, struct text *text)
{
	const struct jump *jump = jump_of(self);

	if (jump->has_traps)
		jump->trap->print(jump->trap, text);
	if (!jump->has_jumps)
		return;
	text_format(text, "\nthe hooks that jump, as %zu bytes of native code:\n",
		    jump->image.code.size);
	compilation_print(text, &jump->compilation);
}

static struct error *load(struct backend *self, struct watch *watch)
{
	struct jump *jump = jump_of(self);

	jump->watch = watch;
	if (jump->has_traps) {
		trap_backend_meter_jumps(jump->trap, &jump->meters);
		TRY(jump->trap->load(jump->trap, watch));
	}
	if (!jump->has_jumps)
		return NULL;
	TRY(native_memory_open(&jump->image, &jump->memory));
	jump->control = native_memory_control(jump->memory);
	jump->control->last_serial = FIRST_JUMP_SERIAL;
	jump->meters = (struct jump_meters){ &jump->compilation,
					     .states = native_memory_hooks(jump->memory) };
	jump->budget = (struct budget){ jump->setup.limits.budget, .notifier = jump->setup.notifier,
					.jumps = &jump->meters };
	jump->traced = (struct traced){ jump->setup.target, .processes = &watch->stream };
	jump->overdue = (struct overdue){ &jump->compilation, jump->memory, &jump->setup.limits,
					  &jump->arena, .reasons = &jump->reasons };
	stack_habits_open(&jump->habits, jump->setup.target, NULL, jump->compilation.plan,
			  jump->control);
	return NULL;
}

static struct error *load_sample_filter(struct backend *self, int *program)
{
	return jump_of(self)->trap->load_sample_filter(jump_of(self)->trap, program);
}

static struct error *load_switch_probe(struct backend *self, int *program, struct ring *notes)
{
	return jump_of(self)->trap->load_switch_probe(jump_of(self)->trap, program, notes);
}

static struct error *attach(struct backend *self, int32_t command)
{
	struct jump *jump = jump_of(self);

	jump->traced.command = command;
	if (jump->has_traps)
		TRY(jump->trap->attach(jump->trap, command));
	else
		FOR_EACH(pid, &jump->setup.target->pids)
			TRY(patch_clean(*pid));
	return jump->has_jumps ? patching_attach(&jump->patching, &jump->image, jump->memory,
						 jump->watch, command)
			       : NULL;
}

static struct error *start(struct backend *self)
{
	struct jump *jump = jump_of(self);

	if (jump->has_jumps) {
		jump->control->new_tasks_from = UINT64_MAX;
		__atomic_store_n(&jump->control->enabled, true, __ATOMIC_SEQ_CST);
		jump->control->new_tasks_from = jump->traced.command ? 0 : clock_now();
	}
	return jump->has_traps ? jump->trap->start(jump->trap) : NULL;
}

static bool needs_check(const struct backend *self)
{
	const struct jump *jump = jump_of(self);

	return jump->has_traps && jump->trap->needs_check(jump->trap);
}

static void check(struct backend *self, uint64_t now)
{
	struct jump *jump = jump_of(self);

	if (jump->has_traps) {
		jump->trap->check(jump->trap, now);
	} else if (now >= jump->next_budget_check) {
		if (jump->next_budget_check)
			budget_check(&jump->budget, now, &jump->traced);
		jump->next_budget_check = now + BUDGET_PERIOD;
	}
	if (!jump->has_jumps)
		return;
	native_memory_tick(jump->memory);
	if (!jump->meters.stopped.count)
		return;
	/* The patcher may be waiting for the watch. */
	pthread_mutex_unlock(&jump->watch->lock);
	FOR_EACH(attachment, &jump->meters.stopped)
		patching_withdraw(&jump->patching, (*attachment)->hook);
	jump->meters.stopped.count = 0;
	pthread_mutex_lock(&jump->watch->lock);
}

static bool wait_for_records(struct backend *self, int over, uint64_t nanoseconds)
{
	struct jump *jump = jump_of(self);
	struct pollfd watched = { .fd = over, .events = POLLIN };

	if (jump->sends_records[ENGINE_JUMP])
		nanoseconds = MIN(nanoseconds, jump->was_busy ? BUSY_WAIT : IDLE_WAIT);
	if (jump->has_traps)
		return jump->trap->wait(jump->trap, over, nanoseconds);
	ppoll(&watched, 1, &(struct timespec){ 0, (long)nanoseconds }, NULL);
	return !watched.revents;
}

static uint64_t lost(const struct backend *self)
{
	const struct jump *jump = jump_of(self);

	return (jump->has_traps ? jump->trap->lost(jump->trap) : 0) +
	       (jump->has_jumps ? jump->control->lost : 0);
}

struct drainer {
	struct jump *jump;
	record_consumer *consume; /* NULL for the merger */
	void *closure;
};

static struct error *pass_on(void *closure, struct bytes record, struct bytes stack)
{
	const struct drainer *drainer = closure;

	if (drainer->consume)
		return drainer->consume(drainer->closure, record, stack);
	merger_add(&drainer->jump->merger, ENGINE_JUMP, record, stack);
	return NULL;
}

static struct error *take_jump_record(void *closure, struct bytes record, struct bytes stack)
{
	struct jump *jump = ((const struct drainer *)closure)->jump;

	if (record_is_sound(&jump->compilation, record))
		return pass_on(closure, record, stack);
	jump->unsound_count++;
	return NULL;
}

static struct error *drain_jumps(struct drainer drainer)
{
	struct jump *jump = drainer.jump;
	bool is_last = __atomic_load_n(&jump->is_detached, __ATOMIC_SEQ_CST);

	TRY(native_memory_drain(jump->memory, take_jump_record, &drainer, &jump->was_busy));
	if (!jump->has_timeouts || jump->has_last_look || (!is_last && !jump->control->enabled))
		return NULL;
	jump->has_last_look = is_last;
	return overdue_look(&jump->overdue, is_last ? jump->end : 0, pass_on, &drainer);
}

static struct error *take_trap_record(void *merger, struct bytes record, struct bytes stack)
{
	merger_add(merger, ENGINE_TRAP, record, stack);
	return NULL;
}

/* A thread has finished one record before it reads the clock for the next. */
static struct error *drain_both(struct jump *jump, record_consumer *consume, void *closure)
{
	bool is_last = __atomic_load_n(&jump->is_detached, __ATOMIC_SEQ_CST);
	uint64_t now = clock_now();
	struct merger *merger = &jump->merger;

	TRY(jump->trap->drain(jump->trap, take_trap_record, merger));
	TRY(drain_jumps((struct drainer){ .jump = jump }));
	if (is_last || !trap_backend_is_behind(jump->trap))
		TRY(merger_release(merger, is_last ? UINT64_MAX : now, consume, closure));
	if (merger->event_limit && merger->event_count == merger->event_limit)
		__atomic_store_n(&jump->has_all_events, true, __ATOMIC_SEQ_CST);
	return NULL;
}

static struct error *drain(struct backend *self, record_consumer *consume, void *closure)
{
	struct jump *jump = jump_of(self);

	if (!jump->sends_records[ENGINE_JUMP])
		return jump->has_traps ? jump->trap->drain(jump->trap, consume, closure) : NULL;
	if (jump->sends_records[ENGINE_TRAP])
		return drain_both(jump, consume, closure);
	return drain_jumps((struct drainer){ jump, consume, closure });
}

static bool is_running(const struct backend *self)
{
	const struct jump *jump = jump_of(self);

	return !__atomic_load_n(&jump->has_all_events, __ATOMIC_SEQ_CST) &&
	       (!jump->has_traps || jump->trap->is_running(jump->trap)) &&
	       (!jump->has_jumps || jump->control->enabled);
}

static struct error *stop(struct backend *self)
{
	return jump_of(self)->has_traps ? jump_of(self)->trap->stop(jump_of(self)->trap) : NULL;
}

static void detach(struct backend *self)
{
	struct jump *jump = jump_of(self);

	jump->end = clock_now();
	if (jump->has_jumps)
		__atomic_store_n(&jump->control->enabled, false, __ATOMIC_SEQ_CST);
	if (jump->has_traps)
		jump->trap->detach(jump->trap);
	if (jump->patching.patcher)
		patcher_detach(jump->patching.patcher);
	__atomic_store_n(&jump->is_detached, true, __ATOMIC_SEQ_CST);
}

static struct error *visit_table(const struct backend *self, enum table_kind kind,
				 entry_visitor *visit, void *closure)
{
	struct jump *jump = jump_of(self);

	if (jump->has_jumps)
		visit_sound_entries(&jump->compilation, jump->memory, kind, visit, closure,
				    &jump->unsound_count);
	return jump->has_traps ? jump->trap->visit_table(jump->trap, kind, visit, closure) : NULL;
}

static uint32_t end_interval(struct backend *self)
{
	struct jump *jump = jump_of(self);
	uint32_t ended = jump->has_jumps ? native_memory_end_interval(jump->memory) : 0;

	return jump->has_traps ? jump->trap->end_interval(jump->trap) : ended;
}

static bool add_frame_rule(struct backend *self, const struct frame_rule_key *key,
			   const struct frame_rule *rule)
{
	struct jump *jump = jump_of(self);

	return jump->counts_stacks
		       ? native_memory_add_frame_rule(jump->memory, key, rule)
		       : jump->has_traps && jump->trap->add_frame_rule(jump->trap, key, rule);
}

static void add_counters(const struct backend *self, uint32_t id, uint64_t totals[COUNTER_COUNT])
{
	const struct jump *jump = jump_of(self);

	if (jump->has_traps)
		jump->trap->add_counters(jump->trap, id, totals);
	if (jump->has_jumps)
		native_memory_add_counters(jump->memory, id, totals);
	overdue_add_counters(&jump->overdue, id, totals);
	totals[COUNTER_EMITTED] -= merger_excess(&jump->merger, id);
}

static void count_hook_misses(const struct jump *jump, const struct attachment *attachment,
			      struct misses *misses)
{
	uint64_t count = native_memory_misses(jump->memory, attachment_index(attachment));
	const char *gap = patching_gap(&jump->patching, attachment->hook);

	if (gap)
		hook_mark_inexact(attachment->hook, gap);
	if (native_memory_unfinished(jump->memory, attachment_index(attachment)))
		hook_mark_inexact(attachment->hook, "some hits were cut short, as by a longjmp out "
						    "of a signal's handler, and may be missing");
	if (count)
		hook_mark_inexact(
			attachment->hook,
			"a jump probe could not learn its thread or the time, because of a "
			"seccomp filter, the risk of one, or a new pid or time namespace");
	if (jump->unsound_count)
		hook_mark_inexact(
			attachment->hook,
			"the target has overwritten the memory that it shares with dwarftap");
	FOR_EACH(step, &attachment->hook->steps)
		if (step->kind == STEP_RUN)
			misses[step->action->probe->index].hits += count;
}

static struct error *count_misses(const struct backend *self, struct misses *misses)
{
	const struct jump *jump = jump_of(self);

	if (jump->has_traps)
		TRY(jump->trap->count_misses(jump->trap, misses));
	FOR_EACH(program, &jump->compilation.programs)
		FOR_EACH(attachment, &program->attachments)
			count_hook_misses(jump, attachment, misses);
	return NULL;
}

static const char *why_trap(const struct backend *self, const struct probe *probe)
{
	return choice_why_trap(&jump_of(self)->choice, probe);
}

static void destroy(struct backend *self)
{
	struct jump *jump = jump_of(self);

	patching_close(&jump->patching);
	jump->trap->destroy(jump->trap);
	native_memory_close(jump->memory);
	stack_habits_close(&jump->habits);
	budget_free(&jump->budget);
	vector_free(&jump->meters.stopped);
	overdue_free(&jump->overdue);
	merger_free(&jump->merger);
	choice_close(&jump->choice);
	arena_free(&jump->arena);
	free(jump);
}

struct backend *jump_backend_create(const struct backend_setup *setup, struct jump_options options)
{
	struct jump *jump = NEW(struct jump);

	jump->setup = *setup;
	jump->trap = trap_backend_create(setup, options.perf_events);
	jump->patching.setup = &jump->setup;
	jump->patching.habits = &jump->habits;
	jump->choice =
		(struct choice){ &jump->setup, &jump->patching, setup->progress,
				 .can_trap = trap_is_permitted(), .is_eager = options.is_eager };
	choice_open(&jump->choice);
	jump->backend = (struct backend){
		.placement = jump->trap->placement,
		.engines = &jump->choice.chooser,
		.compile = compile,
		.print = print,
		.load = load,
		.load_sample_filter = load_sample_filter,
		.load_switch_probe = load_switch_probe,
		.attach = attach,
		.start = start,
		.needs_check = needs_check,
		.check = check,
		.wait = wait_for_records,
		.lost = lost,
		.drain = drain,
		.is_running = is_running,
		.stop = stop,
		.detach = detach,
		.visit_table = visit_table,
		.end_interval = end_interval,
		.add_frame_rule = add_frame_rule,
		.add_counters = add_counters,
		.count_misses = count_misses,
		.why_trap = why_trap,
		.destroy = destroy,
	};
	return &jump->backend;
}
