#include "backend/jump/patching.h"

#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/memory.h"
#include "kernel/privileges.h"
#include "process/procfs.h"

/* A jump probe has the ids and the clock of its target. */
static const char *process_obstacle(int32_t pid)
{
	uint64_t ids = process_namespace(pid, "ns/pid"), offset;

	if (ids && ids != process_namespace(getpid(), "ns/pid"))
		return "the process has a pid namespace of its own";
	if (!process_clock_offset(pid, &offset))
		return "the process has made a new time namespace for its children";
	return patch_process_obstacle(pid);
}

/* The kernel withholds a program's privileges while a tracer without them is attached. */
static bool would_lose_privilege(const char *program)
{
	struct stat status;

	return !has_capability(CAP_SYS_PTRACE) && stat(program, &status) == 0 &&
	       (status.st_mode & (S_ISUID | S_ISGID) ||
		getxattr(program, "security.capability", NULL, 0) > 0);
}

const char *patching_obstacle(const struct patching *patching)
{
	const struct target *target = patching->setup->target;
	const char *obstacle = NULL;

	if (target->options.everyone)
		return "-a would have to patch every process";
	if (target->program && would_lose_privilege(target->program))
		return "the command would lose its set-user-ID or other privileges";
	FOR_EACH(pid, &target->pids)
		obstacle = obstacle ?: process_obstacle(*pid);
	return target->options.command ? obstacle ?: patch_process_obstacle(0) : obstacle;
}

static bool hides_filters(const struct target *target)
{
	AUTO_TABLE struct table seen = { 0 };

	FOR_EACH(process, &target->processes) {
		FOR_EACH(module, process) {
			void **slot = table_slot_number(&seen, (uintptr_t)*module);

			if (!*slot && patch_module_hides_filters(*module))
				return true;
			*slot = *module;
		}
	}
	return false;
}

const char *patching_call_obstacle(const struct patching *patching)
{
	const struct target *target = patching->setup->target;
	bool is_filtered = target->options.command && !patch_process_may_call_kernel(0);

	FOR_EACH(pid, &target->pids)
		is_filtered |= !patch_process_may_call_kernel(*pid);
	if (is_filtered)
		return "a seccomp filter could punish the system calls that it needs";
	if (hides_filters(target))
		return "the program could install a seccomp filter unseen, which could punish the "
		       "system calls that it needs";
	if (target->has_unopened_code)
		return "the process has code in a file that is deleted or is not ELF, which could "
		       "install a seccomp filter unseen";
	return NULL;
}

static struct patch_file *file_of(const struct patching *patching, const struct hook *hook)
{
	return table_get_number(&patching->files, (uintptr_t)hook->binary->module);
}

static bool wants_vectors(const struct hook *hook)
{
	FOR_EACH(step, &hook->steps)
		if (step_reads_vectors(step))
			return true;
	return false;
}

static void place_in_file(const struct patching *patching, struct patch_file *file,
			  struct hook_sites *sites)
{
	AUTO_VECTOR struct patch_hooks hooks = { 0 };
	AUTO_VECTOR struct patch_addresses traps = { 0 };
	size_t next = 0;

	FOR_EACH(site, sites) {
		if (file_of(patching, site->hook) != file)
			continue;
		if (site->jumps)
			VECTOR_PUSH(&hooks, (struct patch_hook){
						    site->hook->address, site->cookie,
						    .wants_vectors = wants_vectors(site->hook) });
		else
			VECTOR_PUSH(&traps, site->hook->address);
	}
	patch_file_place(file, &hooks, &traps);
	FOR_EACH(site, sites)
		if (site->jumps && file_of(patching, site->hook) == file)
			site->obstacle = hooks.items[next++].obstacle;
}

void patching_place(struct patching *patching, struct hook_sites *sites)
{
	FOR_EACH(site, sites) {
		struct module *module = site->hook->binary->module;

		if (!file_of(patching, site->hook))
			*table_slot_number(&patching->files, (uintptr_t)module) =
				*VECTOR_PUSH(&patching->listed, patch_file_create(module));
	}
	FOR_EACH(file, &patching->listed)
		place_in_file(patching, *file, sites);
}

uint64_t patching_slide_limit(const struct patching *patching, const struct hook *hook)
{
	const struct patch_file *file = file_of(patching, hook);

	return file ? patch_file_next_jump(file, hook->address) - 1 : UINT64_MAX;
}

static void note_loading(void *closure, int32_t pid)
{
	const struct patching *patching = closure;

	stack_habits_examine(patching->habits, pid);
	/* A container seldom allows the perf events that would tell of new mappings. */
	watch_look_again(patching->watch, pid);
}

struct error *patching_attach(struct patching *patching, const struct native_image *image,
			      struct native_memory *memory, struct watch *watch, int32_t command)
{
	const struct target *target = patching->setup->target;

	patching->watch = watch;
	TRY(patcher_open(&(struct patcher_options){ patching->listed, image, memory,
						    target->options.follows, !watch_is_permitted(),
						    patching->setup->notifier, note_loading,
						    patching },
			 &patching->patcher));
	FOR_EACH(pid, &target->pids)
		TRY(patcher_add_process(patching->patcher, *pid));
	return command ? patcher_add_command(patching->patcher, command) : NULL;
}

void patching_withdraw(struct patching *patching, const struct hook *hook)
{
	patcher_withdraw(patching->patcher, file_of(patching, hook), hook->address);
}

const char *patching_gap(const struct patching *patching, const struct hook *hook)
{
	return patching->patcher ? patcher_gap(patching->patcher, file_of(patching, hook)) : NULL;
}

void patching_close(struct patching *patching)
{
	patcher_close(patching->patcher);
	FOR_EACH(file, &patching->listed)
		patch_file_free(*file);
	vector_free(&patching->listed);
	table_free(&patching->files);
}
