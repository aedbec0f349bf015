/* The processes and their mappings. */
#include <sys/utsname.h>

#include "base/memory.h"
#include "stack/internal.h"

/* Makes the cache of spots forget the process. */
static void renew(struct tracker *tracker, struct process *process)
{
	process->version = ++tracker->last_version;
}

struct tracker *tracker_create(const struct tracker_options *options)
{
	struct tracker *tracker = NEW(struct tracker);

	tracker->files.options = *options;
	tracker->steps.builder.arena = &tracker->files.arena;
	renew(tracker, &tracker->kernel);
	renew(tracker, &tracker->unknown_process);
	return tracker;
}

static void free_process(struct process *process)
{
	if (process)
		regions_free(&process->space);
	free(process);
}

void tracker_destroy(struct tracker *tracker)
{
	if (!tracker)
		return;
	TABLE_FOR_EACH(entry, &tracker->processes)
		free_process(entry->value);
	table_free(&tracker->processes);
	regions_free(&tracker->kernel.space);
	table_free(&tracker->kernel_spots);
	table_free(&tracker->point_spots);
	table_free(&tracker->unmapped_spots);
	vector_free(&tracker->source_frames);
	vector_free(&tracker->frames);
	frame_steps_free(&tracker->steps);
	kernel_names_free(&tracker->kernel_names);
	files_free(&tracker->files);
	free(tracker);
}

struct process *tracker_process(struct tracker *tracker, int32_t pid)
{
	return table_get_number(&tracker->processes, (uint32_t)pid) ?: &tracker->unknown_process;
}

/* The process, which is about to change. */
static struct process *change_process(struct tracker *tracker, int32_t pid)
{
	void **slot = table_slot_number(&tracker->processes, (uint32_t)pid);
	struct process *process = *slot ?: NEW(struct process);

	*slot = process;
	process->pid = pid;
	renew(tracker, process);
	return process;
}

void tracker_map(struct tracker *tracker, int32_t pid, const struct mapping *mapping)
{
	bool in_kernel = pid == TRACKER_KERNEL_PID;
	struct process *process = in_kernel ? &tracker->kernel : change_process(tracker, pid);
	struct region region = { mapping->range, mapping->file_offset,
				 files_add(&tracker->files, mapping, in_kernel) };

	/* The kernel puts the address there for memory that has no file. */
	if (region.file->kind == FILE_VDSO || region.file->kind == FILE_SPECIAL)
		region.file_offset = 0;
	else if (region.file->kind == FILE_GENERATED)
		region.file_offset = region.range.start;
	regions_add(&process->space, region);
}

void tracker_fork(struct tracker *tracker, int32_t parent_pid, int32_t pid)
{
	const struct process *parent = tracker_process(tracker, parent_pid);
	struct process *child;

	if (pid == parent_pid)
		return;
	child = change_process(tracker, pid);
	regions_free(&child->space);
	child->space = regions_copy(&parent->space);
}

void tracker_exec(struct tracker *tracker, int32_t pid)
{
	struct process *process = change_process(tracker, pid);

	regions_free(&process->space);
	process->is_starting = true;
}

void tracker_exit(struct tracker *tracker, int32_t pid)
{
	uint64_t key = (uint32_t)pid;

	free_process(table_remove(&tracker->processes, &key, sizeof(key)));
}

void tracker_expect_build_id(struct tracker *tracker, const char *path, struct bytes build_id)
{
	files_expect_build_id(&tracker->files, path, build_id);
}

void tracker_expect_kernel(struct tracker *tracker, const char *release)
{
	struct utsname host;

	tracker->files.has_this_kernel = uname(&host) == 0 && strcmp(host.release, release) == 0;
}

bool tracker_mapping_at(struct tracker *tracker, int32_t pid, uint64_t address,
			struct mapping *mapping)
{
	bool in_kernel = pid == TRACKER_KERNEL_PID;
	struct subject subject = { tracker,
				   in_kernel ? &tracker->kernel : tracker_process(tracker, pid),
				   tracker->files.options.is_live ? arch_host() : NULL };
	const struct region *region = regions_find(&subject.process->space, address);
	const struct mapped_file *file;

	if (!region)
		return in_kernel && tracker->files.options.is_live &&
		       kernel_names_running(&tracker->kernel_names, &tracker->files, mapping) &&
		       range_contains(mapping->range, address);
	file = in_kernel ? region->file : spot_at(&subject, address, true)->file;
	*mapping = (struct mapping){
		.range = region->range,
		.file_offset = region->file_offset,
		.path = region->file->path,
		.build_id = file->module ? object_build_id(module_object(file->module))
					 : file->build_id,
	};
	return true;
}

struct error *tracker_pack(struct tracker *tracker, struct writer *writer, size_t *count)
{
	struct packing packing = { .writer = writer };

	FOR_EACH(item, &tracker->files.all) {
		struct mapped_file *file = *item;

		TRY(pack_module(&packing, file->key, file->module));
		TRY(pack_symbol_list(&packing, file->key, &file->jit_map.contents));
	}
	TRY(kernel_names_pack(&tracker->kernel_names, &packing));
	*count = packing.count;
	return NULL;
}
