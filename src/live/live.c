#include "live/live.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/units.h"
#include "live/attach/follower.h"
#include "live/attach/kernel_links.h"
#include "live/events/perf_rings.h"
#include "live/events/receiver.h"
#include "live/events/ring.h"
#include "live/events/summary.h"
#include "live/events/timeouts.h"
#include "live/kernel/kernel.h"
#include "live/target/lifetime.h"
#include "live/target/lookout.h"

enum {
	BUFFER_SIZE = 8 << 20,
	BUFFER_SIZE_WITH_STACKS = 64 << 20,
	BUFFER_SIZE_WITHOUT_EVENTS = 64 << 10, /* no page is larger */
	SAMPLE_DELAY = 2000000,	  /* for an earlier event of a probe to reach its ring */
	READ_INTERVAL = 10000000, /* nanoseconds; hits do not wake us until the ring is filling */
};

struct live {
	struct live_options options;
	struct arena arena;
	struct target target;
	struct user_object user_object;
	struct probe_specs specs;
	struct blueprint blueprint;
	struct kernel_features features;
	struct compilation compilation;

	struct lifetime lifetime;
	struct loaded loaded;
	struct links links;
	struct follower follower;
	struct lookout lookout;
	struct ring ring;
	struct receiver receiver;
	struct timeouts timeouts;
	struct sampler *sampler; /* may be NULL */
};

static uint64_t clock_now(void)
{
	return clock_read(CLOCK_MONOTONIC);
}

static bool has_stacks(const struct blueprint *blueprint)
{
	FOR_EACH(plan, &blueprint->plans)
		if ((*plan)->has_stack)
			return true;
	return false;
}

static uint32_t ring_size(const struct live *live)
{
	uint64_t wanted = live->options.buffer_size;
	uint32_t size = BUFFER_SIZE_WITHOUT_EVENTS;

	FOR_EACH(plan, &live->blueprint.plans)
		if (!wanted && !plan_aggregates_in_kernel(*plan))
			wanted = has_stacks(&live->blueprint) ? BUFFER_SIZE_WITH_STACKS
							      : BUFFER_SIZE;
	while (size < wanted && size < UINT32_MAX / 2)
		size *= 2;
	return size;
}

struct error *live_prepare(const struct live_options *options, const struct probe_specs *specs,
			   struct live **result)
{
	struct live *live = *result = NEW(struct live);
	struct bpf_environment *environment = &live->features.environment;

	live->options = *options;
	FOR_EACH(spec, specs)
		ARENA_PUSH(&live->arena, &live->specs, *spec);
	if (options->bpf.path)
		TRY(user_object_open(&live->user_object, &options->bpf, &live->arena,
				     &live->specs));
	lookout_prepare();
	TRY(target_open(&live->target, &options->target));
	TRY(blueprint_make(&live->arena, &live->specs, &live->target.finder, &live->options.plans,
			   &live->blueprint));
	kernel_features_probe(&live->features);
	live->features.has_uprobe_multi &= !options->perf_events;
	environment->cookies_have_pids = !live->features.has_uprobe_multi;
	environment->everyone_but = options->target.everyone ? (uint32_t)getpid() : 0;
	environment->ring_size = ring_size(live);
	environment->stack_limit = (uint32_t)options->stack_limit;
	environment->key_limit = (uint32_t)options->key_limit;
	environment->call_limit = (uint32_t)options->call_limit;
	environment->event_limit = options->event_limit;
	return bpfgen_compile(&live->arena, &live->blueprint, environment, &live->compilation);
}

void live_dump(const struct live *live, struct text *text)
{
	blueprint_print(text, &live->blueprint);
	compilation_print(text, &live->compilation);
}

static struct error *open_receiver(struct live *live)
{
	const struct compilation *compilation = &live->compilation;
	size_t largest_record = sizeof(struct stack_chunk);
	bool names_sources = has_stacks(&live->blueprint);

	FOR_EACH(plan, &live->blueprint.plans)
		largest_record =
			MAX(largest_record, compilation->plan_layouts[(*plan)->id].size +
						    ((*plan)->has_payload ? PAYLOAD_LIMIT : 0));
	live->receiver.compilation = compilation;
	live->receiver.user_output.object = &live->user_object;
	live->receiver.aggregates =
		aggregates_create(&live->loaded, (uint32_t)live->options.key_limit);
	/* The stacks of samples get their lines and inlined frames when the recording is read. */
	if (names_sources || live->options.keeps_mappings)
		live->receiver.tracker = tracker_create(&(struct tracker_options){
			.search = live->options.target.search,
			.no_inline = live->options.no_inline || !names_sources,
			.no_lines = !names_sources,
			.vmlinux = kernel_debug_path(live->target.kernel),
			.is_live = true });
	return ring_open(&live->ring, live->loaded.maps.items[MAP_EVENTS],
			 live->features.environment.ring_size, largest_record);
}

static void watch_mappings(struct live *live)
{
	const struct target_options *target = &live->options.target;
	struct mappings *mappings = live->receiver.mappings =
		mappings_create(live->receiver.tracker, target->follows || target->everyone,
				live->options.plans.notifier);

	if (live->lifetime.launch.pid)
		mappings_watch(mappings, live->lifetime.launch.pid);
	FOR_EACH(pid, &live->target.pids)
		mappings_watch(mappings, *pid);
	if (live->options.target.everyone)
		mappings_watch(mappings, PERF_RINGS_EVERYONE);
	mappings_add_wakeups(mappings, live->ring.wakeups);
}

static struct error *open_sampler(struct live *live)
{
	const struct live_options *options = &live->options;

	live->sampler = sampler_create(&options->sampling, &live->receiver, options->buffer_size,
				       options->stack_limit, options->event_limit);
	if (live->lifetime.launch.pid)
		TRY(sampler_watch(live->sampler, live->lifetime.launch.pid, true));
	FOR_EACH(pid, &live->target.pids)
		TRY(sampler_watch(live->sampler, *pid, false));
	if (options->target.everyone)
		TRY(sampler_watch(live->sampler, PERF_RINGS_EVERYONE, false));
	return sampler_filter(live->sampler, &live->compilation.sample_filter, &live->loaded);
}

static struct error *attach_process(struct live *live, int32_t pid)
{
	TRY(links_attach(&live->links, pid));
	lookout_watch(&live->lookout, pid);
	return NULL;
}

struct error *live_attach(struct live *live)
{
	/* The command's process is made first, so that it has none of our BPF objects or limits. */
	TRY(lifetime_open(&live->lifetime, &live->target));
	TRY(loaded_open(&live->loaded, &live->compilation, &live->features));
	TRY(open_receiver(live));
	if (live->receiver.tracker)
		watch_mappings(live);
	if (live->options.sampling.frequency)
		TRY(open_sampler(live));
	timeouts_open(&live->timeouts, &live->loaded);
	live->links = (struct links){ .loaded = &live->loaded,
				      .features = &live->features,
				      .notifier = live->options.plans.notifier };
	if (live->options.target.follows)
		TRY(follower_start(&live->follower, &live->links, &live->target, &live->lifetime));
	lookout_open(&live->lookout, &live->target, &live->links);
	if (live->lifetime.launch.pid)
		TRY(attach_process(live, live->lifetime.launch.pid));
	FOR_EACH(pid, &live->target.pids)
		TRY(attach_process(live, *pid));
	if (live->options.target.everyone)
		TRY(links_attach(&live->links, LINKS_EVERYONE));
	return kernel_links_attach(&live->links);
}

struct mapping_source *live_mappings(struct live *live)
{
	live->receiver.mapping_source.find = receiver_find_mapping;
	return &live->receiver.mapping_source;
}

/* Samples and events come in different rings, and go to the sink in time order. */
static struct error *take_record(void *closure, struct bytes record)
{
	const struct record_header *header = (const void *)record.data;
	struct live *live = closure;

	if (live->sampler && header->id != RECORD_STACK_CHUNK)
		TRY(sampler_drain(live->sampler, header->time));
	return receiver_take(&live->receiver, record);
}

static struct error *drain(struct live *live)
{
	/* An event that is older than this is in the ring by now, even if its thread was preempted.
	 */
	uint64_t now = clock_now(), settled = now - NANOSECONDS_PER_SECOND;

	if (live->receiver.mappings)
		mappings_advance(live->receiver.mappings, 0);
	TRY(ring_drain(&live->ring, take_record, live));
	TRY(sampler_drain(live->sampler, now - SAMPLE_DELAY));
	if (live->receiver.mappings)
		mappings_advance(live->receiver.mappings, settled);
	return NULL;
}

static struct error *report_timeouts(struct live *live, uint64_t now)
{
	TRY(timeouts_look(&live->timeouts, now));
	FOR_EACH(call, &live->timeouts.overdue) {
		timeouts_fire(&live->timeouts, call, live->options.stack_limit,
			      &live->receiver.timer_stack);
		TRY(drain(live));
	}
	return NULL;
}

static uint64_t time_after(uint64_t now, uint64_t delay)
{
	return delay && delay < UINT64_MAX - now ? now + delay : UINT64_MAX;
}

static struct error *trace(struct live *live)
{
	const struct live_options *options = &live->options;
	uint64_t now = clock_now();
	uint64_t end = time_after(now, options->duration);
	uint64_t next_report = time_after(now, options->interval);
	uint64_t wake;

	do {
		TRY(drain(live));
		now = clock_now();
		if (now >= end ||
		    (options->event_limit && live->receiver.event_count >= options->event_limit))
			break;
		lookout_check(&live->lookout, now);
		if (now >= live->timeouts.next_look)
			TRY(report_timeouts(live, now));
		if (now >= next_report) {
			TRY(aggregates_report(live->receiver.aggregates, live->receiver.sink, now,
					      false));
			next_report = MAX(time_after(next_report, options->interval), now);
		}
		TRY(sink_flush(live->receiver.sink));
		now = clock_now();
		wake = MIN(MIN(now + READ_INTERVAL, live->timeouts.next_look),
			   MIN(end, next_report));
	} while (lifetime_wait(&live->lifetime, live->ring.wakeups, wake > now ? wake - now : 0));
	return NULL;
}

static void announce(const struct live *live)
{
	size_t sites = 0;

	FOR_EACH(probe, &live->blueprint.probes)
		sites += (*probe)->site_count;
	if (!sites && live->sampler)
		notice(live->options.plans.notifier, NOTICE_NOTE, "sampling; Ctrl-C ends it");
	else
		notice(live->options.plans.notifier, NOTICE_NOTE,
		       "tracing %zu site%s; Ctrl-C ends it", sites, sites == 1 ? "" : "s");
}

struct error *live_run(struct live *live, struct sink *sink)
{
	struct misses *misses =
		ARENA_ARRAY(&live->arena, struct misses, live->blueprint.probes.count);
	struct error *error = NULL;

	live->receiver.sink = sink;
	loaded_enable(&live->loaded, true);
	if (live->lifetime.launch.pid)
		error = launch_start(&live->lifetime.launch);
	else
		announce(live);
	if (!error)
		error = sampler_start(live->sampler) ?: trace(live);
	sampler_stop(live->sampler);
	loaded_enable(&live->loaded, false);
	kernel_links_count_misses(&live->links, misses);
	follower_stop(&live->follower);
	links_close(&live->links);
	follower_close(&live->follower);
	TRY(error);
	TRY(drain(live));
	lookout_finish(&live->lookout);
	TRY(sampler_drain(live->sampler, UINT64_MAX));
	TRY(aggregates_report(live->receiver.aggregates, sink, clock_now(), true));
	TRY(user_output_report_maps(&live->receiver.user_output, sink, clock_now()));
	if (live->receiver.tracker)
		tracker_explain_ends(live->receiver.tracker, live->receiver.stack_ends);
	return summary_report(&live->loaded, live->receiver.aggregates, misses, live->sampler, sink,
			      live->options.plans.notifier);
}

int live_wait(struct live *live)
{
	struct launch *launch = &live->lifetime.launch;

	launch_cancel(launch);
	while (launch->pid && lifetime_wait(&live->lifetime, -1, NANOSECONDS_PER_SECOND))
		continue;
	return launch->exit_status;
}

void live_destroy(struct live **owner)
{
	struct live *live = *owner;

	if (!live)
		return;
	follower_close(&live->follower);
	links_close(&live->links);
	lookout_close(&live->lookout);
	lifetime_close(&live->lifetime);
	timeouts_close(&live->timeouts);
	sampler_destroy(live->sampler);
	receiver_free(&live->receiver);
	aggregates_destroy(live->receiver.aggregates);
	tracker_destroy(live->receiver.tracker);
	mappings_destroy(live->receiver.mappings);
	ring_close(&live->ring);
	loaded_close(&live->loaded);
	user_object_close(&live->user_object);
	kernel_features_free(&live->features);
	target_close(&live->target);
	arena_free(&live->arena);
	free(live);
	*owner = NULL;
}
