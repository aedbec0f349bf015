#include "live/target/lookout.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/path.h"
#include "live/attach/background.h"
#include "live/kernel/system_calls.h"
#include "live/target/library_search.h"
#include "live/target/process.h"

enum {
	RING_SIZE = 64 << 10, /* no page is larger */
	RING_SIZE_WITH_MAPPINGS = 256 << 10,
	/* Nanoseconds. When a whole process ends, its threads all do within this. */
	SETTLING_TIME = 20000000,
};

static const struct perf_event_attr no_samples = {
	.type = PERF_TYPE_SOFTWARE,
	.config = PERF_COUNT_SW_DUMMY,
	.exclude_kernel = true,
	.exclude_hv = true,
	.task = true,
};

/* The machine's first event on a thread waits for a grace period. Any within a second do not. */
static void *open_first_event(UNUSED void *argument)
{
	int event = perf_event_create(no_samples, 0, -1);

	descriptor_close(&event);
	return NULL;
}

void lookout_prepare(void)
{
	background_start(open_first_event, NULL, NULL);
}

void lookout_open(struct lookout *lookout, struct target *target, struct links *links)
{
	bool sees_mappings;

	if (target->options.follows)
		FOR_EACH(program, &links->loaded->compilation->programs)
			if (!module_kernel(program->module))
				target_await_again(target, program->module);
	sees_mappings = target->awaited.count > 0;
	*lookout = (struct lookout){ .target = target, .links = links, .rings.event = no_samples };
	lookout->rings.ring_size = sees_mappings ? RING_SIZE_WITH_MAPPINGS : RING_SIZE;
	lookout->rings.event.mmap = lookout->rings.event.mmap2 = sees_mappings;
	lookout->rings.event.inherit_thread = !target->options.follows;
}

void lookout_watch(struct lookout *lookout, int32_t pid)
{
	struct error *error = lookout->is_blind ? NULL : perf_rings_add(&lookout->rings, pid);

	if (error) {
		notice(lookout->links->notifier, NOTICE_WARNING,
		       "%s; nothing will be said of children or libraries that are not traced",
		       error->message);
		lookout->is_blind = true;
	}
	error_free(error);
}

static void take_fork(struct lookout *lookout, const struct perf_record *record)
{
	if (record->pid == record->parent.pid || lookout->target->options.follows ||
	    lookout->has_seen_fork)
		return;
	lookout->has_seen_fork = true;
	notice(lookout->links->notifier, NOTICE_NOTE,
	       "process %" PRId32 " forked, and its children are not traced; -f follows them",
	       record->parent.pid);
}

static void move_anchor(struct lookout *lookout, struct anchor anchor, bool has_gap)
{
	struct notifier *notifier = lookout->links->notifier;
	size_t link_count = lookout->links->descriptors.count;
	struct error *error = links_move_anchor(lookout->links, anchor);

	if (error)
		notice(notifier, NOTICE_WARNING, "process %" PRId32 " is traced no longer: %s",
		       anchor.pid, error->message);
	else if (has_gap && lookout->links->descriptors.count > link_count)
		notice(notifier, NOTICE_WARNING,
		       "the kernel dropped the probes of process %" PRId32
		       " when one of its threads "
		       "ended; they are back, but the hits of a moment are missed",
		       anchor.pid);
	error_free(error);
}

static void take_exit(struct lookout *lookout, const struct perf_record *record)
{
	const struct target *target = lookout->target;
	bool keeps_breakpoints = lookout->links->features->has_uprobe_multi;
	struct anchor anchor = { .pid = record->pid };

	if (lookout->is_over || record->tid != links_anchor(lookout->links, record->pid))
		return;
	anchor.tid = process_living_thread(record->pid);
	if (anchor.tid == record->tid) {
		/* Another thread ran a program and took the id, which a follower has dealt with. */
		if (!target->options.follows)
			move_anchor(lookout, anchor, true);
	} else if (anchor.tid) {
		/* Breakpoints that are kept go with a child's, and no new file gets any. */
		if (!keeps_breakpoints || target->options.follows || target->awaited.count)
			move_anchor(lookout, anchor, !keeps_breakpoints);
	}
}

static bool is_probed(const struct awaited *awaited, uint64_t inode)
{
	FOR_EACH(probed, &awaited->inodes)
		if (*probed == inode)
			return true;
	return false;
}

static void take_mapping(struct lookout *lookout, const struct perf_record *record)
{
	const struct perf_mapping *mapping = &record->mapping;

	FOR_EACH(awaited, &lookout->target->awaited) {
		if (is_probed(awaited, mapping->inode)) {
			awaited->was_loaded = true;
		} else if (!awaited->was_missed &&
			   library_is_called(path_base_name(mapping->path),
					     path_base_name(awaited->name))) {
			awaited->was_missed = true;
			notice(lookout->links->notifier, NOTICE_WARNING,
			       "process %" PRId32
			       " loaded %s, which is not the file that was probed "
			       "as %s, so its calls are missed; name it by that path, or trace "
			       "again if it was rebuilt",
			       record->pid, mapping->path, awaited->name);
		}
	}
}

static struct error *take_record(void *closure, const struct perf_record *record)
{
	if (record->type == PERF_RECORD_FORK)
		take_fork(closure, record);
	else if (record->type == PERF_RECORD_EXIT)
		take_exit(closure, record);
	else if (record->type == PERF_RECORD_MMAP2)
		take_mapping(closure, record);
	return NULL;
}

void lookout_check(struct lookout *lookout, uint64_t now)
{
	error_free(perf_rings_drain(&lookout->rings, now - SETTLING_TIME, take_record, lookout));
}

void lookout_finish(struct lookout *lookout)
{
	struct notifier *notifier = lookout->links->notifier;

	lookout->is_over = true;
	lookout_check(lookout, UINT64_MAX);
	if (lookout->is_blind || !lookout->rings.descriptors.count)
		return;
	FOR_EACH(awaited, &lookout->target->awaited) {
		if (perf_rings_lost(&lookout->rings))
			notice(notifier, NOTICE_WARNING,
			       "too much was mapped to check that no other %s was loaded",
			       awaited->name);
		else if (!awaited->was_loaded && !awaited->was_missed)
			notice(notifier, NOTICE_NOTE, "no traced process loaded %s", awaited->name);
	}
}

void lookout_close(struct lookout *lookout)
{
	perf_rings_close(&lookout->rings);
}
