#include "live/target/mappings.h"

#include <sys/epoll.h>
#include <sys/sysmacros.h>

#include "base/memory.h"
#include "live/events/perf_rings.h"
#include "live/target/pinned_files.h"
#include "live/target/process.h"

enum {
	RING_SIZE = 256 << 10 /* some hundreds of programs starting */
};

struct change {
	uint64_t time;
	uint32_t type; /* PERF_RECORD_MMAP2, FORK or EXIT; COMM stands for an exec */
	int32_t pid, tid, parent_pid;
	struct mapping mapping;
};

struct mappings {
	struct tracker *tracker;
	struct notifier *notifier;
	struct perf_rings rings;
	struct pinned_files files;

	VECTOR(struct change) changes;
	size_t applied_count;
	/* A process lasts as long as any of its threads, which need not be the first. */
	struct table threads; /* by pid, a table of tids */
	bool has_lost, has_warned;
};

struct mappings *mappings_create(struct tracker *tracker, bool follows, struct notifier *notifier)
{
	struct mappings *mappings = NEW(struct mappings);

	mappings->tracker = tracker;
	mappings->notifier = notifier;
	mappings->rings.ring_size = RING_SIZE;
	mappings->rings.event = (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.exclude_kernel = true,
		.exclude_hv = true,
		.mmap = true,
		.mmap2 = true,
		.comm = true,
		.comm_exec = true,
		.task = true,
		.inherit_thread = !follows,
		.watermark = true,
		.wakeup_watermark = 1,
	};
	return mappings;
}

static void forget_threads(struct mappings *mappings, int32_t pid)
{
	uint64_t key = (uint32_t)pid;
	struct table *tids = table_remove(&mappings->threads, &key, sizeof(key));

	if (tids)
		table_free(tids);
	free(tids);
}

void mappings_destroy(struct mappings *mappings)
{
	if (!mappings)
		return;
	TABLE_FOR_EACH(entry, &mappings->threads) {
		table_free(entry->value);
		free(entry->value);
	}
	table_free(&mappings->threads);
	vector_free(&mappings->changes);
	pinned_files_free(&mappings->files);
	perf_rings_close(&mappings->rings);
	free(mappings);
}

static void add_thread(struct mappings *mappings, int32_t pid, int32_t tid)
{
	void **tids = table_slot_number(&mappings->threads, (uint32_t)pid);

	*tids = *tids ?: NEW(struct table);
	*table_slot_number(*tids, (uint32_t)tid) = mappings;
}

static void end_thread(struct mappings *mappings, int32_t pid, int32_t tid)
{
	struct table *tids = table_get_number(&mappings->threads, (uint32_t)pid);
	uint64_t key = (uint32_t)tid;

	if (!tids || !table_remove(tids, &key, sizeof(key)) || tids->count)
		return;
	forget_threads(mappings, pid);
	tracker_exit(mappings->tracker, pid);
}

static void read_process(struct mappings *mappings, int32_t pid)
{
	AUTO_ARENA struct arena arena = { 0 };
	AUTO_VECTOR struct pids tids = { 0 };
	struct process_mappings current = { 0 };

	process_list_threads(pid, &tids);
	FOR_EACH(tid, &tids)
		add_thread(mappings, pid, *tid);
	error_free(process_read_mappings(&arena, pid, &current));
	FOR_EACH(mapped, &current) {
		struct mapping mapping = pinned_files_add(&mappings->files, pid, mapped);

		tracker_map(mappings->tracker, pid, &mapping);
	}
}

void mappings_watch(struct mappings *mappings, int32_t pid)
{
	/* The event comes first, so that no change falls between the two. */
	struct error *error = perf_rings_add(&mappings->rings, pid);
	AUTO_VECTOR struct pids pids = { 0 };

	if (error && !mappings->has_warned)
		notice(mappings->notifier, NOTICE_WARNING,
		       "%s; stacks may lack what is mapped from now on, or by a process that soon "
		       "ends",
		       error->message);
	mappings->has_warned |= error != NULL;
	error_free(error);
	if (pid == PERF_RINGS_EVERYONE)
		process_list_all(&pids);
	else
		VECTOR_PUSH(&pids, pid);
	FOR_EACH(process, &pids)
		read_process(mappings, *process);
}

void mappings_add_wakeups(const struct mappings *mappings, int epoll)
{
	/* The event of a thread that has ended stays ready for ever, so only edges may count. */
	struct epoll_event wanted = { .events = EPOLLIN | EPOLLET };
	const struct perf_rings *rings = &mappings->rings;

	/* A ring wakes all the events that share it, so the first thread's are enough. */
	for (size_t i = 0; i < MIN(rings->rings.count, rings->descriptors.count); i++)
		epoll_ctl(epoll, EPOLL_CTL_ADD, rings->descriptors.items[i], &wanted);
}

static struct mapping pin(struct mappings *mappings, const struct perf_record *record)
{
	const struct perf_mapping *mapped = &record->mapping;

	return pinned_files_add(&mappings->files, record->pid,
				&(struct process_mapping){
					.range = mapped->range,
					.file_offset = mapped->file_offset,
					.device = makedev(mapped->major, mapped->minor),
					.inode = mapped->inode,
					.path = mapped->path,
				});
}

/* A record can reach a ring that was just found empty, before a later one is read from the next. */
static void enqueue(struct mappings *mappings, struct change change)
{
	struct change *place = VECTOR_PUSH(&mappings->changes, change);
	const struct change *first = mappings->changes.items + mappings->applied_count;

	for (; place > first && place[-1].time > change.time; place--)
		*place = place[-1];
	*place = change;
}

static struct error *take_record(void *closure, const struct perf_record *record)
{
	struct mappings *mappings = closure;
	struct change change = {
		.time = record->time, .type = record->type, .pid = record->pid, .tid = record->tid
	};

	mappings->has_lost |= record->type == PERF_RECORD_LOST;
	if (record->type == PERF_RECORD_MMAP2)
		change.mapping = pin(mappings, record);
	else if (record->type == PERF_RECORD_FORK)
		change.parent_pid = record->parent.pid;
	else if (record->type != PERF_RECORD_EXIT &&
		 (record->type != PERF_RECORD_COMM || !(record->misc & PERF_RECORD_MISC_COMM_EXEC)))
		return NULL;
	enqueue(mappings, change);
	return NULL;
}

static void apply(struct mappings *mappings, const struct change *change)
{
	switch (change->type) {
	case PERF_RECORD_MMAP2:
		tracker_map(mappings->tracker, change->pid, &change->mapping);
		break;
	case PERF_RECORD_COMM:
		tracker_exec(mappings->tracker, change->pid);
		forget_threads(mappings, change->pid);
		add_thread(mappings, change->pid, change->tid);
		break;
	case PERF_RECORD_FORK:
		/* A child that is not followed would never be seen to end. */
		if (change->pid != change->parent_pid && mappings->rings.event.inherit_thread)
			break;
		tracker_fork(mappings->tracker, change->parent_pid, change->pid);
		add_thread(mappings, change->pid, change->tid);
		break;
	default:
		end_thread(mappings, change->pid, change->tid);
	}
}

static void drop_applied(struct mappings *mappings)
{
	size_t left = mappings->changes.count - mappings->applied_count;

	if (!mappings->applied_count || left > mappings->applied_count)
		return;
	memmove(mappings->changes.items, mappings->changes.items + mappings->applied_count,
		left * sizeof(struct change));
	mappings->changes.count = left;
	mappings->applied_count = 0;
}

/* After a gap any process may have changed, so each is read again. */
static void recover_from_loss(struct mappings *mappings)
{
	AUTO_VECTOR struct pids pids = { 0 };

	if (!mappings->has_warned)
		notice(mappings->notifier, NOTICE_WARNING,
		       "some changes of mappings were lost, so the stacks of processes that have "
		       "ended may be incomplete; trace fewer processes");
	mappings->has_warned = true;
	mappings->has_lost = false;
	TABLE_FOR_EACH(entry, &mappings->threads)
		VECTOR_PUSH(&pids, (int32_t) * (const uint64_t *)table_entry_key(entry));
	FOR_EACH(pid, &pids)
		read_process(mappings, *pid);
}

void mappings_advance(struct mappings *mappings, uint64_t time)
{
	error_free(perf_rings_drain(&mappings->rings, UINT64_MAX, take_record, mappings));
	while (mappings->applied_count < mappings->changes.count &&
	       mappings->changes.items[mappings->applied_count].time <= time)
		apply(mappings, &mappings->changes.items[mappings->applied_count++]);
	drop_applied(mappings);
	if (mappings->has_lost && mappings->changes.count == 0)
		recover_from_loss(mappings);
}

void mappings_prepare(struct mappings *mappings, uint64_t time, int32_t pid, uint64_t address)
{
	struct mapping mapping;

	mappings_advance(mappings, time);
	/* The kernel also drops a process's events when it runs a set-user-ID program. */
	if (!tracker_mapping_at(mappings->tracker, pid, address, &mapping))
		read_process(mappings, pid);
}
