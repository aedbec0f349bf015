#include "backend/trap/trap.h"

#include <poll.h>
#include <unistd.h>

#include "backend/ebpf/thread_note.h"
#include "backend/patch/patch.h"
#include "backend/trap/attach/kernel_links.h"
#include "backend/trap/attach/overwrites.h"
#include "backend/trap/attach/reloads.h"
#include "backend/trap/features/kprobe_multi.h"
#include "backend/trap/features/performing.h"
#include "backend/trap/features/raw_syscalls.h"
#include "backend/trap/guard/guard.h"
#include "backend/trap/guard/semaphores.h"
#include "backend/trap/stack_habits.h"
#include "backend/trap/tables.h"
#include "backend/trap/timeout_thread.h"
#include "backend/trap/uprobe_faults.h"
#include "backend/trap/watchpoints.h"
#include "base/clock.h"
#include "base/memory.h"
#include "kernel/inheritance.h"
#include "kernel/privileges.h"
#include "kernel/system_calls.h"

enum {
	BUFFER_SIZE = 8 << 20,
	BUFFER_SIZE_FOR_WAITS = 32 << 20,
	BUFFER_SIZE_WITH_STACKS = 64 << 20,
	BUFFER_SIZE_WITHOUT_EVENTS = 64 << 10, /* no page is larger */
};

struct trap {
	struct backend backend;
	struct backend_setup setup;
	bool perf_events;
	struct arena arena;
	struct running_uprobes uprobes;
	struct kernel_features features;
	struct compilation compilation;
	struct bpf_session session;

	/* While the supervisor runs, these are for whoever holds the watch's lock. */
	struct watch *watch;
	struct links links;
	struct kernel_links kernel_links;
	struct family family;
	struct watchpoints watchpoints;
	struct overwrites overwrites;
	struct stack_habits habits;
	struct reloads reloads;
	struct guard guard;
	struct jump_meters *jumps;
	struct misses *misses; /* by probe */

	struct ring ring;
	uint64_t drain_end; /* the ring's, as the last drain began */
	struct timeouts timeouts;
	struct timeout_thread timeout_thread;
	struct text timer_stack;
};

static struct trap *trap_of(const struct backend *backend)
{
	return CONTAINER_OF(backend, struct trap, backend);
}

static uint32_t ring_size(const struct trace_plan *plan, uint64_t wanted)
{
	uint32_t size = BUFFER_SIZE_WITHOUT_EVENTS;

	FOR_EACH(action, &plan->actions)
		if (!wanted && (*action)->kind != ACTION_AGGREGATE)
			wanted = plan_has_stacks(plan) ? BUFFER_SIZE_WITH_STACKS : BUFFER_SIZE;
	while (size < wanted && size < UINT32_MAX / 2)
		size *= 2;
	return size;
}

void environment_set_limits(struct bpf_environment *environment,
			    const struct backend_limits *limits, const struct trace_plan *plan)
{
	environment->ring_size = ring_size(plan, limits->buffer_size);
	environment->stack_limit = (uint32_t)limits->stack_limit;
	environment->key_limit = (uint32_t)limits->key_limit;
	environment->stack_key_limit = (uint32_t)limits->stack_key_limit;
	environment->hold_limit = (uint32_t)limits->hold_limit;
	environment->counts_by_interval = limits->counts_by_interval;
	environment->call_limit = (uint32_t)limits->call_limit;
	environment->event_limit = limits->event_limit;
	environment->sample_period = limits->sample_period;
	environment->meters_hooks = limits->budget.share > 0;
}

static struct error *compile(struct backend *self, const struct trace_plan *plan)
{
	struct trap *trap = trap_of(self);
	const struct backend_limits *limits = &trap->setup.limits;
	struct bpf_environment *environment = &trap->features.environment;
	const struct target *target = trap->setup.target;

	if (target->options.command)
		TRY(copies_refuse_command(plan, target->options.command));
	kernel_features_probe(&trap->features);
	if (kernel_shares_stacks(true))
		return error_hint(error_failure("this kernel gives all hits on a CPU one BPF "
						"stack, so they could show each other's values"),
				  "use another kernel: Linux 6.1 to 7.3 are known to work");
	trap->features.has_uprobe_multi &= !trap->perf_events;
	environment->handlers = trap->setup.handler_generator;
	environment->cookies_have_pids = !trap->features.has_uprobe_multi;
	environment->may_perform = kernel_may_perform;
	environment->everyone_but = target->options.everyone ? (uint32_t)getpid() : 0;
	environment_set_limits(environment, limits, plan);
	if (waits_are_recorded(limits->waits, plan->window))
		environment->thread_notes_size =
			ring_size(plan, limits->buffer_size ?: BUFFER_SIZE_FOR_WAITS);
	family_prepare(target, &trap->features);
	kprobe_multi_choose(&trap->features, plan);
	raw_syscalls_choose(&trap->features, plan);
	semaphores_prepare(plan, environment);
	TRY(ebpf_compile(&trap->arena, plan, environment, &trap->compilation));
	self->formats = (struct record_formats){ trap->compilation.action_layouts,
						 &trap->compilation.reasons };
	self->family_tag = environment->family_tag.value;
	trap->misses = ARENA_ARRAY(&trap->arena, struct misses, plan->probes.count);
	return NULL;
}

static void print(const struct backend *self, struct text *text)
{
	compilation_print(text, &trap_of(self)->compilation);
}

static size_t largest_record(const struct compilation *compilation)
{
	size_t size = sizeof(struct stack_chunk);

	FOR_EACH(action, &compilation->plan->actions)
		size = MAX(size, compilation->action_layouts[(*action)->id].size +
					 ((*action)->kind == ACTION_PAYLOAD ? PAYLOAD_LIMIT : 0));
	return size;
}

static struct error *load(struct backend *self, struct watch *watch)
{
	struct trap *trap = trap_of(self);

	trap->watch = watch;
	links_allow_many();
	TRY(bpf_session_open(&trap->session, &trap->compilation, trap->setup.handler_linker,
			     &trap->features));
	TRY(ring_open(&trap->ring, trap->session.maps.items[MAP_EVENTS],
		      trap->features.environment.ring_size, largest_record(&trap->compilation)));
	trap->links = (struct links){ .session = &trap->session,
				      .features = &trap->features,
				      .notifier = trap->setup.notifier };
	family_open(&trap->family, trap->setup.target, watch, &trap->links,
		    !trap->perf_events && kernel_can_forbid_swaps());
	stack_habits_open(&trap->habits, trap->setup.target, watch, trap->compilation.plan,
			  trap->session.control);
	return watchpoints_open(&trap->watchpoints, &trap->session, watch);
}

static struct error *load_for_sampling(struct trap *trap, struct instructions *code, int *program)
{
	instructions_bind_maps(code, trap->session.maps.items);
	*program = program_load_plain(BPF_PROG_TYPE_PERF_EVENT, code->items, code->count);
	return *program < 0 ? explain_privilege(error_system(
				      -*program, "the kernel refused a program for sampling"))
			    : NULL;
}

static struct error *load_sample_filter(struct backend *self, int *program)
{
	return load_for_sampling(trap_of(self), &trap_of(self)->compilation.sample_filter, program);
}

static struct error *load_switch_probe(struct backend *self, int *program, struct ring *notes)
{
	struct trap *trap = trap_of(self);

	TRY(ring_open(notes, trap->session.maps.items[MAP_THREAD_NOTES],
		      trap->features.environment.thread_notes_size, SWITCH_NOTE_LIMIT));
	return load_for_sampling(trap, &trap->compilation.switch_probe, program);
}

static struct error *attach(struct backend *self, int32_t command)
{
	struct trap *trap = trap_of(self);

	/* A breakpoint among the bytes of a jump would crash the target. */
	FOR_EACH(pid, &trap->setup.target->pids)
		TRY(patch_clean(*pid));
	TRY(timeouts_open(&trap->timeouts, &trap->session, &trap->features));
	TRY(guard_open(&trap->guard, trap->setup.target, trap->watch, &trap->session,
		       &trap->features, trap->setup.limits.budget));
	trap->guard.budget.jumps = trap->jumps;
	TRY(family_attach(&trap->family));
	overwrites_open(&trap->overwrites, &trap->family);
	trap->kernel_links = (struct kernel_links){ .session = &trap->session,
						    .features = &trap->features,
						    .notifier = trap->setup.notifier };
	TRY(kernel_links_attach(&trap->kernel_links, trap->setup.progress));
	TRY(watchpoints_attach(&trap->watchpoints));
	guard_start(&trap->guard, command);
	return NULL;
}

static struct error *start(struct backend *self)
{
	struct trap *trap = trap_of(self);
	const struct target *target = trap->setup.target;

	pthread_mutex_lock(&trap->watch->lock);
	stack_habits_check(&trap->habits);
	pthread_mutex_unlock(&trap->watch->lock);
	trap->session.control->new_tasks_from = UINT64_MAX;
	bpf_session_enable(&trap->session, true);
	/* A command's process is older, but it has not run its program yet. */
	trap->session.control->new_tasks_from =
		target->pids.count || target->options.everyone ? clock_now() : 0;
	watchpoints_start(&trap->watchpoints);
	return timeout_thread_start(&trap->timeout_thread, &trap->timeouts, &trap->ring,
				    trap->setup.limits.stack_limit);
}

static bool needs_check(const struct backend *self)
{
	return family_has_work(&trap_of(self)->family) ||
	       watchpoints_have_work(&trap_of(self)->watchpoints);
}

static void check(struct backend *self, uint64_t now)
{
	struct trap *trap = trap_of(self);

	watchpoints_check(&trap->watchpoints);
	stack_habits_check(&trap->habits);
	overwrites_check(&trap->overwrites);
	reloads_check(&trap->reloads, &trap->kernel_links);
	reloads_restore(&trap->reloads, &trap->kernel_links);
	guard_check(&trap->guard, now);
	family_check(&trap->family, now);
}

static bool wait_for_records(struct backend *self, int over, uint64_t nanoseconds)
{
	struct trap *trap = trap_of(self);
	struct pollfd watched[] = { { .fd = over, .events = POLLIN },
				    { .fd = trap->ring.wakeups, .events = POLLIN },
				    { .fd = trap->timeout_thread.wakeups, .events = POLLIN } };

	ppoll(watched, ARRAY_LENGTH(watched), &(struct timespec){ 0, (long)nanoseconds }, NULL);
	return !watched[0].revents &&
	       (!watched[2].revents || timeout_thread_acknowledge(&trap->timeout_thread));
}

static uint64_t lost(const struct backend *self)
{
	return trap_of(self)->session.control->lost;
}

struct drainer {
	struct trap *trap;
	record_consumer *consume;
	void *closure;
};

static struct error *take_record(void *closure, struct bytes record)
{
	const struct record_header *header = (const void *)record.data;
	const struct drainer *drainer = closure;
	struct trap *trap = drainer->trap;

	if (header->id >= RECORD_STACK_DROPPED || !header->from_timer)
		return drainer->consume(drainer->closure, record, (struct bytes){ 0 });
	timeout_thread_take_stack(&trap->timeout_thread, record, &trap->timer_stack);
	return drainer->consume(drainer->closure, record, text_bytes(&trap->timer_stack));
}

static struct error *drain(struct backend *self, record_consumer *consume, void *closure)
{
	trap_of(self)->drain_end = ring_produced(&trap_of(self)->ring);
	return ring_drain(&trap_of(self)->ring, take_record,
			  &(struct drainer){ trap_of(self), consume, closure });
}

static bool is_running(const struct backend *self)
{
	return trap_of(self)->session.control->enabled;
}

static struct error *stop(struct backend *self)
{
	timeout_thread_stop(&trap_of(self)->timeout_thread);
	return timeout_thread_take_error(&trap_of(self)->timeout_thread);
}

static void close_links(struct trap *trap)
{
	family_close(&trap->family);
	kernel_links_close(&trap->kernel_links);
	overwrites_close(&trap->overwrites);
}

static void detach(struct backend *self)
{
	struct trap *trap = trap_of(self);

	bpf_session_enable(&trap->session, false);
	pthread_mutex_lock(&trap->watch->lock);
	watch_poll(trap->watch);
	overwrites_check(&trap->overwrites);
	reloads_check(&trap->reloads, &trap->kernel_links);
	watchpoints_finish(&trap->watchpoints);
	guard_finish(&trap->guard);
	family_finish(&trap->family);
	pthread_mutex_unlock(&trap->watch->lock);
	kernel_links_count_misses(&trap->kernel_links, trap->misses);
	close_links(trap);
	guard_release(&trap->guard);
}

static struct error *visit_table(const struct backend *self, enum table_kind kind,
				 entry_visitor *visit, void *closure)
{
	return tables_visit(&trap_of(self)->session, kind, visit, closure);
}

static uint32_t end_interval(struct backend *self)
{
	return tables_end_interval(&trap_of(self)->session);
}

static bool add_frame_rule(struct backend *self, const struct frame_rule_key *key,
			   const struct frame_rule *rule)
{
	return tables_add_frame_rule(&trap_of(self)->session, key, rule);
}

static void add_counters(const struct backend *self, uint32_t id, uint64_t totals[COUNTER_COUNT])
{
	bpf_session_add_counters(&trap_of(self)->session, id, totals);
}

static struct error *count_misses(const struct backend *self, struct misses *misses)
{
	const struct trap *trap = trap_of(self);
	const struct trace_plan *plan = trap->compilation.plan;

	FOR_EACH(probe, &plan->probes)
		misses[(*probe)->index] = trap->misses[(*probe)->index];
	FOR_EACH(call, &plan->calls)
		if ((*call)->chosen_timeout)
			TRY(timeouts_count_forgotten(
				&trap->session, *call,
				&misses[(*call)->timeout_action->probe->index].timeouts));
	return NULL;
}

static void destroy(struct backend *self)
{
	struct trap *trap = trap_of(self);

	close_links(trap);
	watchpoints_close(&trap->watchpoints);
	reloads_free(&trap->reloads);
	guard_close(&trap->guard);
	stack_habits_close(&trap->habits);
	timeout_thread_free(&trap->timeout_thread);
	timeouts_close(&trap->timeouts);
	text_free(&trap->timer_stack);
	ring_close(&trap->ring);
	bpf_session_close(&trap->session);
	kernel_features_free(&trap->features);
	arena_free(&trap->arena);
	free(trap);
}

struct backend *trap_backend_create(const struct backend_setup *setup, bool perf_events)
{
	struct trap *trap = NEW(struct trap);

	trap->setup = *setup;
	trap->perf_events = perf_events;
	trap->uprobes = running_uprobes_make();
	trap->uprobes.kernel.shadow_stacks =
		shadow_stacks_of(setup->target->pids.items, setup->target->pids.count);
	trap->backend = (struct backend){
		.placement = &trap->uprobes.kernel,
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
		.destroy = destroy,
	};
	return &trap->backend;
}

bool trap_is_permitted(void)
{
	CLEANUP(assembler_free) struct assembler code = { 0 };
	int program;

	asm_return(&code, 0);
	assembler_finish(&code);
	program = program_load_plain(BPF_PROG_TYPE_KPROBE, code.instructions.items,
				     code.instructions.count);
	if (program >= 0)
		close(program);
	return program >= 0;
}

void trap_backend_meter_jumps(struct backend *backend, struct jump_meters *jumps)
{
	trap_of(backend)->jumps = jumps;
}

bool trap_backend_is_behind(const struct backend *backend)
{
	return ring_consumed(&trap_of(backend)->ring) < trap_of(backend)->drain_end;
}
