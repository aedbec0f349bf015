/*
 * Compiles a plan into eBPF programs and the maps that they need. Nothing here talks to the
 * kernel.
 *
 * Each hook becomes a routine. A program is many routines behind a search on the hook's cookie,
 * which also leads to the id that the routine's ids count from. So hooks that do the same, as most
 * of a wildcard's do, share one routine.
 */
#pragma once

#include "backend/ebpf/assembler.h"
#include "backend/ebpf/wire.h"
#include "base/table.h"
#include "module/kernel_image.h"
#include "plan/layout.h"

/* Ours. It is all zeros if that is the machine's first, whose ids the kernel gives by itself. */
struct pid_namespace {
	uint64_t device, inode;
	uint64_t address;		    /* in the kernel; 0 without BTF */
	uint32_t pid_offset, leader_offset; /* in a task_struct */
	uint32_t id_offset;		    /* in a struct pid */
};

/* With -f, each thread of the family has an inherited perf event with this as its config1. */
struct family_tag {
	uint64_t value;			     /* 0 if there is none */
	uint32_t context_offset;	     /* in a task_struct */
	uint32_t list_offset;		     /* in a perf_event_context */
	uint32_t entry_offset, value_offset; /* in a perf_event */
};

/*
 * The BTF ids of bpf_session_is_return() and bpf_session_cookie(); 0 where there are no sessions.
 */
struct session_functions {
	uint32_t is_return, cookie;
};

/* Where a program finds out whether it may perform the probed instruction. */
struct hit_offsets {
	uint32_t debugger, run_context; /* in a task_struct */
	uint32_t shadow_stack;		/* likewise; 0 if the kernel has none */
	uint32_t uprobe;		/* in a bpf_uprobe_multi_run_ctx */
	uint32_t consumers;		/* in a bpf_uprobe */
};

/* The kernel that the programs are for, and the user's limits. */
struct bpf_environment {
	const struct arch *kernel;
	bool in_process; /* the routines are for backend/native, and may call its helpers */
	bool can_sleep;	 /* programs on user code may wait for a page */
	/* The offset of a member such as "thread.fsbase" in a kernel struct; false if unknown. */
	bool (*find_member)(struct bpf_environment *self, const char *type, const char *path,
			    uint32_t *offset);
	/* NULL, or gives NULL, if the kernel must step all that it does not emulate. */
	const struct hit_offsets *(*may_perform)(struct bpf_environment *self);

	const struct handler_generator *handlers; /* NULL unless an action has a handler */

	struct pid_namespace pid_namespace;
	/* A breakpoint serves all that share its memory, so each cookie names its process. */
	bool cookies_have_pids;
	bool checks_targets; /* where a cookie names none, hooks on user code ask MAP_TARGETS */
	struct family_tag family_tag;
	/* By address of the struct, those that share a link: of kprobe_multi, or raw_syscalls. */
	struct table multi_hooks;
	struct session_functions session;
	bool raises_semaphores; /* programs may write to the target */
	uint32_t reasons_taken; /* by another compilation, whose records have the same reader */
	uint32_t vector_offset; /* in a hook's context, of 16 bytes for each such register; or 0 */

	uint32_t everyone_but;	    /* with -a, the one process that is not traced; else 0 */
	uint32_t ring_size;	    /* a power of two */
	uint32_t thread_notes_size; /* likewise; 0 unless waits are recorded */
	uint32_t stack_limit;	    /* bytes */
	uint32_t key_limit;	    /* of one aggregate */
	uint32_t stack_key_limit;   /* and of one by stacks */
	uint32_t hold_limit;
	uint32_t call_limit;	/* how many calls can be remembered at once */
	uint64_t event_limit;	/* 0 for none */
	uint64_t sample_period; /* one hit in so many is kept; 0 for all */
	bool counts_by_interval;
	bool meters_hooks; /* for the overhead budget */
};

/*
 * What only routines that run in the target call. There, bpf_probe_read_user() is for an address
 * that should be on the thread's stack. The first three take its arguments.
 */
enum own_helper {
	HELPER_READ_ANYWHERE = 1024,
	HELPER_READ_OWN_DATA, /* in the module that the thread is running */
	HELPER_COPY,	      /* from memory that is sure to be there */
	HELPER_THREAD_POINTER,
	HELPER_OFF_STACK, /* gives CONTEXT_OFF_STACK, or -EPERM */
	HELPER_END,
};

static inline void asm_call_own(struct assembler *code, enum own_helper helper)
{
	asm_call(code, (enum bpf_func_id)helper);
}

enum map_number {
	MAP_EVENTS,
	MAP_CONTROL,
	MAP_COUNTERS,
	MAP_CALLS,
	MAP_SHELF,     /* calls whose frame another has taken, with their marks for tasks */
	MAP_SCRATCH,   /* room for what is too large to be built on the stack */
	MAP_CONSTANTS, /* zeros, then the tables of globs and of lhist() */
	MAP_FRAMES,    /* open_frames, by task_key */
	MAP_TREE_GATES,
	MAP_OPEN_CALLS, /* an open_call for each enclosure_key */
	MAP_FINDINGS,	/* a stack_finding for each, with the frame 0 */
	MAP_WINDOWS,
	MAP_OPENINGS, /* the events of open windows */
	MAP_TARGETS,  /* by each pid that is traced, a time by which its process had started */
	MAP_HITS,     /* by handler, each CPU's place for a handler_hit */
	MAP_HOOKS,    /* a hook_state for each attachment */
	/* By thread, the low half of the last cookie that ran, once links overlap. */
	MAP_LAST_LINKS,
	/* By the id of a probe's first action, how many hits have passed its filter. */
	MAP_SAMPLING,
	MAP_MODULE_ADDRESSES, /* a word for each of the compilation's module_addresses */
	MAP_THREAD_NOTES,     /* a ring; see thread_note.h */
	MAP_SWITCHES,	      /* by CPU, room for a switch_note */
	MAP_SWITCH_SITES,     /* by switch_site, when its stack was last copied */
	/* See watchpoint_maps.h. */
	MAP_WATCHED_PLACES,
	MAP_WATCHED_HISTORY,
	MAP_WATCHED_HITS,
	MAP_WATCH_REQUESTS, /* a ring */
	MAP_MIRRORS,	    /* a stack_mirror for each of the first threads to need one */
	MAP_FRAME_RULES,    /* this and the rest are described in plan/rows.h */
	MAP_STACK_NODES,
	MAP_HOLDS,
	MAP_PAGES,
	MAP_FIRST_TABLE,
};

struct map_description {
	const char *name;
	enum bpf_map_type type;
	uint32_t key_size, value_size, flags;
	uint32_t entries;	/* 0 if no program needs the map */
	const uint8_t *initial; /* the value of an array's one entry; may be NULL */
};

/*
 * From its low end, a cookie has the hook's place in MAP_HOOKS and the generation of its link. Its
 * high half has the number of a routine, then perhaps a pid.
 */
enum {
	COOKIE_GENERATION_SHIFT = 20,
	COOKIE_HOOK_LIMIT = 1 << COOKIE_GENERATION_SHIFT,
	COOKIE_GENERATION_LIMIT = 1 << (32 - COOKIE_GENERATION_SHIFT),
	COOKIE_ROUTINE_LIMIT = 1 << 10,
	COOKIE_PID_SHIFT = 42,
};

struct attachment {
	const struct hook *hook;
	uint64_t cookie;
	uint32_t base_id;
	struct simple_instruction simple;   /* what its program may do in the kernel's place */
	const struct instructions *routine; /* it runs on at its end */
};

static inline size_t attachment_index(const struct attachment *attachment)
{
	return attachment->cookie % COOKIE_HOOK_LIMIT;
}

/* A handler that a program calls. A service that it does not use is empty. */
struct callee {
	const struct handler *handler;
	struct instructions services[SERVICE_COUNT];
};

struct program {
	enum hook_kind kind;
	struct module *module;
	bool is_sleepable;
	bool is_multi; /* its hooks are among the multi_hooks */
	struct instructions instructions;
	VECTOR(struct attachment) attachments;
	VECTOR(struct callee) callees;
	VECTOR(uint32_t) callbacks; /* where each starts, behind the main function */
};

/* The part of loading that userbpf/ does, for a program that has callees. */
struct handler_linker {
	/* Puts them behind its own code. `maps` has the descriptors, by number. */
	struct annotated_code (*link)(struct arena *arena, const struct program *program,
				      const int *maps);
	/* The error for that code, which the verifier refused with the errno value `code`. */
	struct error *(*explain_refusal)(const struct handler_file *file,
					 const struct annotated_code *linked, int code,
					 const char *log);
};

/* Such a program runs at each entry too, to ask for the return. */
static inline bool program_is_session(const struct program *program)
{
	return program->is_multi && program->kind == HOOK_KRETPROBE;
}

static inline bool hook_is_multi(const struct bpf_environment *environment, const struct hook *hook)
{
	return table_get_number(&environment->multi_hooks, (uintptr_t)hook);
}

/* The cookie of a link to raw_syscalls. */
enum syscall_end {
	SYSCALL_ENTRY,
	SYSCALL_EXIT,
	SYSCALL_END_COUNT,
};

/* For a tracepoint among the multi_hooks: its call's number * SYSCALL_END_COUNT + its end. */
static inline size_t hook_syscall_slot(const struct bpf_environment *environment,
				       const struct hook *hook)
{
	return (uintptr_t)table_get_number(&environment->multi_hooks, (uintptr_t)hook) - 1;
}

static inline bool program_is_on_raw_syscalls(const struct program *program)
{
	return program->is_multi && program->kind == HOOK_TRACEPOINT;
}

/* Programs read it from a map, since it changes if its kernel module is loaded again. */
struct module_address {
	const struct module *module;
	uint64_t address; /* at first */
};

struct compilation {
	const struct trace_plan *plan;
	VECTOR(struct map_description) maps;
	VECTOR(struct program) programs;
	VECTOR(struct module_address) module_addresses;
	const struct instructions *callbacks; /* by the numbers that routines have for them */
	/* For the events that sample the CPU and that count switches; empty if there is no need. */
	struct instructions sample_filter, switch_probe;
	struct strings reasons;		      /* what the statuses from CELL_FIRST_REASON mean */
	struct action_layout *action_layouts; /* by id; `action` is NULL at a call's */
	struct call_layout *call_layouts;     /* by id; `call` is NULL at an action's */
};

/* The compilation lives in `arena`. */
MUST_CHECK struct error *ebpf_compile(struct arena *arena, const struct trace_plan *plan,
				      struct bpf_environment *environment,
				      struct compilation *compilation);

/* A program that returns the 32 bits at `offset` in the struct pid of the thread that runs it. */
void assemble_namespace_query(struct assembler *code, uint32_t pid_offset, uint32_t offset);

/* A program that returns whether the thread that runs it has the tag. */
void assemble_tag_query(struct assembler *code, const struct family_tag *tag);

/*
 * A program that nests more full frames than a thread's stack can spare, so it loads only where it
 * would get a stack that all threads on a CPU share. `is_guarded` makes it start as ours do.
 */
void assemble_stack_query(struct assembler *code, bool is_guarded);

/* A program that loads only where programs may write to user memory. It is not for running. */
void assemble_write_query(struct assembler *code);

/* A uprobe's program that performs `simple` wherever ours would perform the probed instruction. */
void assemble_perform_trial(struct assembler *code, const struct arch *arch,
			    const struct hit_offsets *offsets, struct simple_instruction simple);

/* For --dump. */
void compilation_print(struct text *text, const struct compilation *compilation);
