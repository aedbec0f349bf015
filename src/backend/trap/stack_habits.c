#include "backend/trap/stack_habits.h"

#include <sys/sysmacros.h>
#include <unistd.h>

#include "process/process_maps.h"

enum sign {
	SIGN_OF_COPYING = 1,
	SIGN_OF_LEAVING = 2,
	SIGN_OF_C_LIBRARY = 4, /* it has the others only to offer them */
	SIGN_OF_HOST = 8,      /* its modules may copy stacks */
};

enum {
	PROBE_PAGES = 2 /* what the kernel may add to a process's code, to run probes in */
};

static const struct {
	const char *name;
	enum sign sign;
} symbol_signs[] = {
	{ "PyInit__greenlet", SIGN_OF_COPYING },
	{ "coctx_swap", SIGN_OF_COPYING }, /* libco */
	{ "aco_share_stack_new", SIGN_OF_COPYING },
	{ "stacklet_switch", SIGN_OF_COPYING },
	{ "tb_context_jump", SIGN_OF_COPYING }, /* coost */
	{ "PyImport_ImportModule", SIGN_OF_HOST },
	{ "longjmp", SIGN_OF_LEAVING },
	{ "_longjmp", SIGN_OF_LEAVING },
	{ "siglongjmp", SIGN_OF_LEAVING },
	{ "__longjmp_chk", SIGN_OF_LEAVING },
	{ "setcontext", SIGN_OF_LEAVING },
	{ "pthread_exit", SIGN_OF_LEAVING },
	{ "_Unwind_RaiseException", SIGN_OF_LEAVING },
	{ "__libc_start_main", SIGN_OF_C_LIBRARY },
};

static void note_symbol(void *closure, const char *name, bool is_defined)
{
	unsigned *signs = closure;

	for (size_t i = 0; i < ARRAY_LENGTH(symbol_signs); i++)
		if (name[0] == symbol_signs[i].name[0] && strcmp(name, symbol_signs[i].name) == 0 &&
		    (is_defined || symbol_signs[i].sign != SIGN_OF_C_LIBRARY))
			*signs |= symbol_signs[i].sign;
}

static unsigned signs_of(const struct object *object)
{
	bool is_program = object_is_program(object);
	unsigned signs = 0;

	object_visit_names(object, ".dynsym", note_symbol, &signs);
	if (signs & SIGN_OF_C_LIBRARY)
		return 0;
	if (is_program)
		object_visit_names(object, ".symtab", note_symbol, &signs);
	if (object_has_section(object, ".gcc_except_table") ||
	    (is_program && !object_interpreter(object)))
		signs |= SIGN_OF_LEAVING;
	return signs;
}

static void take_file(const struct stack_habits *habits, const struct object *object)
{
	unsigned signs = signs_of(object);
	volatile uint64_t *word = &habits->control->stack_habits;

	if (signs & SIGN_OF_COPYING)
		__atomic_fetch_or(word, STACKS_ARE_COPIED, __ATOMIC_SEQ_CST);
	if (signs & SIGN_OF_HOST)
		__atomic_fetch_or(word, COPIER_MAY_LOAD, __ATOMIC_SEQ_CST);
	if (signs & SIGN_OF_LEAVING)
		__atomic_fetch_and(word, ~(uint64_t)CALLS_ALL_RETURN, __ATOMIC_SEQ_CST);
}

static void take_mapping(struct stack_habits *habits, int32_t pid,
			 const struct process_mapping *mapping)
{
	struct object *object;
	void **seen;

	if (!mapping->inode)
		return;
	seen = table_slot(&habits->seen_files,
			  (uint64_t[]){ mapping->device, mapping->inode, mapping->file_offset },
			  sizeof(uint64_t[3]));
	if (*seen || !succeeded(process_open_mapping(pid, mapping, &object)))
		return;
	*seen = habits;
	take_file(habits, object);
	object_close(object);
}

static void take_event(struct process_subscriber *self, const struct process_event *event)
{
	struct stack_habits *habits = CONTAINER_OF(self, struct stack_habits, subscriber);
	const struct perf_mapping *mapped = event->mapping;

	if (event->kind == PROCESS_MAP)
		take_mapping(
			habits, event->pid,
			&(struct process_mapping){ .range = mapped->range,
						   .file_offset = mapped->file_offset,
						   .device = makedev(mapped->major, mapped->minor),
						   .inode = mapped->inode,
						   .path = mapped->path });
	if ((event->kind == PROCESS_MAP || event->kind == PROCESS_FOUND) &&
	    habits->control->stack_habits & COPIER_MAY_LOAD)
		*table_slot_number(&habits->changed, (uint32_t)event->pid) =
			(void *)(uintptr_t)event->pid;
}

/* It counts pages as the kernel does for `exec_vm`. */
void stack_habits_examine(struct stack_habits *habits, int32_t pid)
{
	AUTO_ARENA struct arena arena = { 0 };
	struct process_mappings mappings = { 0 };
	uint64_t pages = 0;

	if (!habits->control || !succeeded(process_read_mappings(&arena, pid, &mappings)))
		return;
	FOR_EACH(mapping, &mappings) {
		take_mapping(habits, pid, mapping);
		if (!mapping->is_writable && strcmp(mapping->path, "[vsyscall]") != 0)
			pages +=
				(mapping->range.end - mapping->range.start) / (size_t)getpagesize();
	}
	for (uint64_t size = pages; size <= pages + PROBE_PAGES; size++)
		__atomic_store_n(&habits->control->examined_sizes[size % EXAMINED_SIZE_COUNT], size,
				 __ATOMIC_SEQ_CST);
}

void stack_habits_check(struct stack_habits *habits)
{
	uint64_t asker;

	if (!habits->control)
		return;
	asker = __atomic_exchange_n(&habits->control->unexamined_pid, 0, __ATOMIC_SEQ_CST);
	if (asker)
		stack_habits_examine(habits, (int32_t)asker);
	if (!(habits->control->stack_habits & STACKS_ARE_COPIED))
		TABLE_FOR_EACH(entry, &habits->changed)
			stack_habits_examine(habits, (int32_t)(uintptr_t)entry->value);
	table_free(&habits->changed);
}

static bool has_calls_on_threads(const struct trace_plan *plan)
{
	FOR_EACH(hook, &plan->hooks)
		FOR_EACH(step, &(*hook)->steps)
			if (step->call && hook_is_uprobe((*hook)->kind) && !(*hook)->task)
				return true;
	return false;
}

void stack_habits_open(struct stack_habits *habits, const struct target *target,
		       struct watch *watch, const struct trace_plan *plan,
		       volatile struct control *control)
{
	*habits = (struct stack_habits){ .subscriber.take = take_event };
	if (!has_calls_on_threads(plan))
		return;
	habits->control = control;
	/* Of a whole machine's processes, only those that ask are examined. */
	control->stack_habits = target->options.everyone ? COPIER_MAY_LOAD : CALLS_ALL_RETURN;
	if (watch && !target->options.everyone)
		process_stream_subscribe(&watch->stream, &habits->subscriber);
	TABLE_FOR_EACH(entry, &target->modules)
		take_file(habits, module_object(entry->value));
}

void stack_habits_close(struct stack_habits *habits)
{
	table_free(&habits->seen_files);
	table_free(&habits->changed);
}
