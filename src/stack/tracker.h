/*
 * Follows what each process has mapped, and turns captured registers and stack memory into named
 * frames. Tracing and replay feed it the same changes, in time order.
 */
#pragma once

#include "event/stack.h"
#include "module/module.h"

struct tracker_options {
	const struct search_paths *search;
	const char *vdso; /* --vdso; may be NULL */
	bool no_inline;	  /* leave inlined frames out */
	bool no_lines;	  /* nobody will look at files and lines */
	bool is_live;	  /* the processes and the kernel are this machine's, now */
};

struct tracker;

struct tracker *tracker_create(const struct tracker_options *options);
void tracker_destroy(struct tracker *tracker);

enum {
	TRACKER_KERNEL_PID = -1
};

struct mapping {
	struct range range;
	uint64_t file_offset;
	const char *path;      /* or "[vdso]", "//anon" and the like */
	struct bytes build_id; /* may be empty */
};

/* These copy what they are given. */
void tracker_map(struct tracker *tracker, int32_t pid, const struct mapping *mapping);
void tracker_fork(struct tracker *tracker, int32_t parent_pid, int32_t pid);
void tracker_exec(struct tracker *tracker, int32_t pid);
void tracker_exit(struct tracker *tracker, int32_t pid);

/* The build id that mappings of `path` have, where they carry none themselves. */
void tracker_expect_build_id(struct tracker *tracker, const char *path, struct bytes build_id);

/* What was captured of a thread at one instant. */
struct snapshot {
	int32_t pid;
	const struct arch *arch; /* of the user-mode code; NULL if unknown */

	/* Return addresses that the kernel or an earlier unwinding found, innermost first. */
	const uint64_t *kernel_chain, *user_chain;
	size_t kernel_chain_length, user_chain_length;
	enum stack_end chain_end; /* why user_chain ends, if no registers were captured */

	uint64_t registers[ARCH_REGISTER_LIMIT]; /* user mode's, by DWARF number */
	uint64_t known_registers;		 /* a bit for each; 0 if none was captured */
	struct bytes stack;			 /* from the stack pointer up */

	/* If not 0, where to say that the first user frame is: the site of a probe that slid. */
	uint64_t shown_address;
};

/* The stack is valid until the next call, and its frames as long as the tracker. */
const struct stack *tracker_unwind(struct tracker *tracker, const struct snapshot *snapshot);
