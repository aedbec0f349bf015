#include "live/target.h"

#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/suggest.h"
#include "live/kernel.h"
#include "live/process_maps.h"
#include "live/program_files.h"

enum {
	STATUS_SIZE_LIMIT = 1 << 20
};

/* One file is one module, however many processes map it and whatever they call it. */
static struct module *adopt(struct target *target, struct object *object, const char *path)
{
	struct stat status = { 0 };
	struct module **module;

	fstat(object_descriptor(object), &status);
	module = (struct module **)table_slot(&target->modules,
					      (uint64_t[]){ status.st_dev, status.st_ino },
					      sizeof(uint64_t[2]));
	if (*module)
		object_close(object);
	else
		*module = module_from_object(object, path, target->options.search);
	return *module;
}

static struct error *add_file(struct target *target, const char *path, struct modules *list)
{
	struct object *object;

	TRY(object_open(path, &object));
	ARENA_PUSH(&target->arena, list, adopt(target, object, path));
	return NULL;
}

static struct error *add_command(struct target *target)
{
	struct modules *list =
		ARENA_PUSH(&target->arena, &target->processes, (struct modules){ 0 });
	struct strings libraries = { 0 };

	TRY(program_find(&target->arena, target->options.command[0], &target->program));
	TRY(add_file(target, program_executable(&target->arena, target->program), list));
	TRY(program_libraries(&target->arena, module_object(list->items[0]), &libraries));
	FOR_EACH(library, &libraries)
		TRY(add_file(target, *library, list));
	return NULL;
}

/* A thread's id stands for its whole process. */
static struct error *find_process(int32_t id, int32_t *pid)
{
	AUTO_FREE char *path = string_format("/proc/%" PRId32 "/status", id);
	AUTO_TEXT struct text status = { 0 };
	const char *line;

	error_free(file_read(path, STATUS_SIZE_LIMIT, &status));
	line = strstr(text_string(&status), "\nTgid:");
	if (!line)
		return error_failure("there is no process %" PRId32, id);
	*pid = (int32_t)strtol(line + strlen("\nTgid:"), NULL, 10);
	return *pid == getpid() ? error_usage("dwarftap cannot trace itself") : NULL;
}

static void add_mapping(struct target *target, int32_t pid, const struct process_mapping *mapping,
			struct modules *list)
{
	struct object *object;
	struct error *error = process_open_mapping(pid, mapping, &object);
	struct module *module;

	/* Code that a JIT keeps in a file is no ELF file, and not worth a word. */
	if (error && error->hint)
		notice(target->options.search->notifier, NOTICE_WARNING, "%s; %s", error->message,
		       error->hint);
	if (error) {
		error_free(error);
		return;
	}
	module = adopt(target, object, mapping->path);
	module_set_process_root(module,
				arena_format(&target->arena, "/proc/%" PRId32 "/root", pid));
	if (!modules_contain(list, module))
		ARENA_PUSH(&target->arena, list, module);
}

static struct error *add_process(struct target *target, int32_t id)
{
	struct process_mappings mappings = { 0 };
	struct modules list = { 0 };
	struct stat executable = { 0 };
	int32_t pid = 0;

	TRY(find_process(id, &pid));
	FOR_EACH(known, &target->pids)
		if (*known == pid)
			return NULL;
	TRY(process_read_mappings(&target->arena, pid, &mappings));
	stat(arena_format(&target->arena, "/proc/%" PRId32 "/exe", pid), &executable);
	FOR_EACH(mapping, &mappings)
		if (mapping->inode && mapping->inode == executable.st_ino)
			add_mapping(target, pid, mapping, &list);
	/* The loader maps libraries downward, in the order in which it searches them. */
	for (size_t i = mappings.count; i-- > 0;) {
		const struct process_mapping *mapping = &mappings.items[i];

		if (mapping->inode && mapping->inode != executable.st_ino)
			add_mapping(target, pid, mapping, &list);
	}
	if (!list.count)
		return error_failure("process %" PRId32 " runs no program: it has ended, or is a "
				     "kernel thread",
				     pid);
	ARENA_PUSH(&target->arena, &target->pids, pid);
	ARENA_PUSH(&target->arena, &target->processes, list);
	return NULL;
}

/* libc, libc.so and libc.so.6 all name libc.so.6, and libc names libc-2.31.so. */
static bool is_short_name(const char *name, const char *file)
{
	const char *rest = file + MIN(strlen(name), strlen(file));

	return string_starts_with(file, name) &&
	       (rest[0] == '\0' || rest[0] == '.' ||
		(rest[0] == '-' && rest[1] >= '0' && rest[1] <= '9'));
}

static bool is_called(struct module *module, const char *name)
{
	const char *soname = object_soname(module_object(module));

	return is_short_name(name, path_base_name(module_path(module))) ||
	       (soname && is_short_name(name, soname));
}

static struct error *no_such_module(struct target *target, const char *name)
{
	struct suggestions near = { .wanted = name };

	FOR_EACH(process, &target->processes) {
		FOR_EACH(module, process) {
			const char *file = path_base_name(module_path(*module));

			suggestions_offer(
				&near, arena_substring(&target->arena, file, strcspn(file, ".")));
		}
	}
	return error_hint(suggestions_hint(&near, error_usage("no module is called '%s'", name)),
			  "a library that is not loaded yet is named by its path");
}

/* With -a, a short name means every file of that name that some process has mapped. */
static void find_mapped_anywhere(struct target *target, const char *name,
				 struct module_lists *lists)
{
	CLEANUP(globfree) glob_t folders = { 0 };
	struct modules found = { 0 };

	glob("/proc/[0-9]*", 0, NULL, &folders);
	for (size_t i = 0; i < folders.gl_pathc; i++) {
		int32_t pid = (int32_t)strtol(path_base_name(folders.gl_pathv[i]), NULL, 10);
		struct process_mappings mappings = { 0 };
		AUTO_ARENA struct arena arena = { 0 };

		error_free(process_read_mappings(&arena, pid, &mappings));
		FOR_EACH(mapping, &mappings)
			if (mapping->inode && is_short_name(name, path_base_name(mapping->path)))
				add_mapping(target, pid, mapping, &found);
	}
	FOR_EACH(module, &found)
		ARENA_PUSH(&target->arena, lists, (struct modules){ module, 1, 1 });
}

static struct error *find_named(struct target *target, const char *name, struct module_lists *lists)
{
	struct modules list = { 0 };
	struct error *error;

	FOR_EACH(process, &target->processes) {
		list = (struct modules){ 0 };
		FOR_EACH(module, process)
			if (is_called(*module, name) || strcmp(module_path(*module), name) == 0)
				ARENA_PUSH(&target->arena, &list, *module);
		if (list.count)
			ARENA_PUSH(&target->arena, lists, list);
	}
	if (target->options.everyone && !strchr(name, '/'))
		find_mapped_anywhere(target, name, lists);
	if (lists->count)
		return NULL;
	if (!strchr(name, '/') && access(name, F_OK) < 0)
		return no_such_module(target, name);
	error = add_file(target, name, &list);
	if (error)
		error->kind = ERROR_USAGE;
	else
		ARENA_PUSH(&target->arena, lists, list);
	return error;
}

/* A library of the traced processes comes before a kernel module of the same name. */
static bool means_kernel(const struct target *target, const struct point_spec *point)
{
	if (!point->module)
		return target->options.everyone && !target->options.executable;
	FOR_EACH(process, &target->processes)
		FOR_EACH(module, process)
			if (*module != process->items[0] && is_called(*module, point->module))
				return false;
	return kernel_has_module(point->module);
}

static struct error *find_in_kernel(struct target *target, const struct point_spec *point,
				    struct module_lists *lists)
{
	struct modules list = { 0 };

	TRY(kernel_module_of_point(target->kernel, point, ARENA_PUSH(&target->arena, &list, NULL)));
	ARENA_PUSH(&target->arena, lists, list);
	return NULL;
}

static struct error *find_modules(struct module_finder *finder, const struct point_spec *point,
				  struct module_lists *lists)
{
	struct target *target = CONTAINER_OF(finder, struct target, finder);

	*lists = (struct module_lists){ 0 };
	if (point && means_kernel(target, point))
		return find_in_kernel(target, point, lists);
	if (point && point->module)
		return error_locate(find_named(target, point->module, lists), point->module_span);
	if (point && target->options.executable)
		return find_named(target, target->options.executable, lists);
	*lists = target->processes;
	if (point && !lists->count)
		return error_hint(error_at(point->span, "there is no program to look this up in"),
				  "name one with -x FILE, or as FILE!POINT");
	return NULL;
}

struct error *target_open(struct target *target, const struct target_options *options)
{
	*target = (struct target){ .finder = { find_modules }, .options = *options };
	target->kernel = kernel_create(options->vmlinux, options->search);
	if (options->command)
		TRY(add_command(target));
	for (size_t i = 0; i < options->pid_count; i++)
		TRY(add_process(target, options->pids[i]));
	return NULL;
}

void target_close(struct target *target)
{
	TABLE_FOR_EACH(entry, &target->modules)
		module_close(entry->value);
	table_free(&target->modules);
	kernel_destroy(target->kernel);
	arena_free(&target->arena);
}
