#include "live/links.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

enum {
	KERNEL_ENOTSUPP = 524, /* which leaks out for an instruction that uprobes cannot step */
	PERF_UPROBE_RETURN = 1,
	SLOW_DETACH_COUNT = 50,
};

/* One program's hooks, for one process. */
struct batch {
	struct links *links;
	const struct program *program;
	int descriptor;
	int32_t pid;
	char *path;
	uint64_t *offsets, *cookies;
};

static void batch_free(struct batch *batch)
{
	free(batch->path);
	free(batch->offsets);
	free(batch->cookies);
}

static int link_multi(const struct batch *batch, size_t first, size_t count)
{
	return uprobe_multi_link(
		batch->descriptor,
		&(struct uprobe_multi_request){
			.path = batch->path,
			.offsets = batch->offsets + first,
			.cookies = batch->cookies + first,
			.count = (uint32_t)count,
			.flags = batch->program->kind == HOOK_TRAMPOLINE ? UPROBE_MULTI_RETURN : 0,
			.pid = batch->pid,
		});
}

/* The event is one thread's, but its breakpoint and its program serve all that share its memory. */
static int link_perf_event(const struct batch *batch, size_t index)
{
	AUTO_TEXT struct text type = { 0 };
	struct perf_event_attr attributes = {
		.size = sizeof(attributes),
		.config = batch->program->kind == HOOK_TRAMPOLINE ? PERF_UPROBE_RETURN : 0,
		.uprobe_path = (uintptr_t)batch->path,
		.probe_offset = batch->offsets[index],
	};
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = batch->cookies[index]);
	AUTO_CLOSE int event = -1;

	error_free(file_read("/sys/bus/event_source/devices/uprobe/type", 64, &type));
	if (!type.length)
		return -ENOSYS;
	attributes.type = (uint32_t)strtoul(text_string(&type), NULL, 10);
	event = (int)syscall(SYS_perf_event_open, &attributes, batch->pid, -1, -1,
			     PERF_FLAG_FD_CLOEXEC);
	return event < 0 ? -errno
			 : bpf_link_create(batch->descriptor, event, BPF_PERF_EVENT, &options);
}

/* The kernel refuses a whole link for one bad instruction, which halving then finds. */
static struct error *link_hooks(const struct batch *batch, size_t first, size_t count)
{
	struct links *links = batch->links;
	const char *module = module_path(batch->program->module);
	int link = -KERNEL_ENOTSUPP;

	if (links->features->has_uprobe_multi)
		link = link_multi(batch, first, count);
	else if (count == 1)
		link = link_perf_event(batch, first);

	if (link >= 0) {
		VECTOR_PUSH(&links->descriptors, link);
	} else if (link == -KERNEL_ENOTSUPP && count > 1) {
		TRY(link_hooks(batch, first, count / 2));
		TRY(link_hooks(batch, first + count / 2, count - count / 2));
	} else if (link == -KERNEL_ENOTSUPP) {
		notice(links->notifier, NOTICE_WARNING,
		       "the kernel cannot probe the instruction at 0x%" PRIx64 " in %s, so what "
		       "passes there will be missed",
		       batch->program->attachments.items[first].hook->address, module);
	} else if (link != -ESRCH) { /* a process that has just ended needs no probes */
		return explain_privilege(error_system(-link, "cannot put uprobes in %s", module));
	}
	return NULL;
}

static struct error *attach_program(struct links *links, size_t index, int32_t pid)
{
	const struct program *program = &links->loaded->compilation->programs.items[index];
	const struct object *object = module_object(program->module);
	size_t count = program->attachments.count;
	CLEANUP(batch_free)
	struct batch batch = {
		.links = links,
		.program = program,
		.descriptor = links->loaded->programs.items[index],
		.pid = pid,
		/* This is the file that was resolved, whatever has its name by now. */
		.path = string_format("/proc/self/fd/%d", object_descriptor(object)),
		.offsets = memory_allocate(count, sizeof(uint64_t)),
		.cookies = memory_allocate(count, sizeof(uint64_t)),
	};

	for (size_t i = 0; i < count; i++) {
		const struct attachment *attachment = &program->attachments.items[i];

		batch.cookies[i] = attachment->cookie;
		if (!object_address_to_offset(object, attachment->hook->address, &batch.offsets[i]))
			return error_failure("%s has no code at 0x%" PRIx64,
					     module_path(program->module),
					     attachment->hook->address);
	}
	return link_hooks(&batch, 0, count);
}

static void allow_many_descriptors(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

struct error *links_attach(struct links *links, int32_t pid)
{
	const struct compilation *compilation = links->loaded->compilation;

	allow_many_descriptors();
	for (size_t i = 0; i < compilation->programs.count; i++)
		if (compilation->programs.items[i].kind != HOOK_TIMER)
			TRY(attach_program(links, i, pid));
	return NULL;
}

void links_close(struct links *links)
{
	size_t count = links->descriptors.count;

	for (size_t i = 0; i < count; i++) {
		if (count >= SLOW_DETACH_COUNT)
			notice(links->notifier, NOTICE_PROGRESS,
			       "removing probes, which this kernel does one at a time: %zu of %zu",
			       i, count);
		close(links->descriptors.items[i]);
	}
	notice(links->notifier, NOTICE_PROGRESS, "%s", "");
	vector_free(&links->descriptors);
}
