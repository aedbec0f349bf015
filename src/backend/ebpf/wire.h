/* What generated programs and user space both read: records in the ring, and maps' contents. */
#pragma once

#include "arch/performer.h"
#include "plan/handler.h"
#include "plan/record.h"

enum {
	SERVICE_PARAMETER_COUNT = 3,
	OPEN_FRAME_LIMIT = 32,
	RETURN_ADDRESS_BYTES = 4, /* enough to tell one from what has overwritten it */
};

/* Marks the id of a note that a jump is about to reach a function's start. */
#define CALL_ID_LOOP UINT32_C(0x80000000)
/* The id of a note, whose `start` is when a panic ended its task's calls up to its frame. */
#define CALL_ID_PANIC (CALL_ID_LOOP - 1)

struct handler_inputs {
	uint64_t errors;
	uint64_t arguments[HANDLER_ARGUMENT_LIMIT];
};

/* What a hit shares with its handler's services. A kernel_chain may follow. */
struct handler_hit {
	uint64_t parameters[SERVICE_PARAMETER_COUNT]; /* of the service that is running */
	uint64_t owner; /* in MAP_HITS, a thread while the place is taken; else 0 */
	uint64_t result;
	uint64_t action, address;
	uint64_t has_sent;
	uint64_t argument_count;
	struct handler_inputs inputs;
};

struct task_key {
	uint64_t owner; /* for a thread, its bpf_get_current_pid_tgid(); else the pid */
	uint64_t task;
};

struct open_frame {
	uint64_t frame;
	uint64_t task;		 /* that the thread runs from there on */
	uint64_t caller_record;	 /* as in its frame record; 0 if that is not sought */
	uint32_t return_address; /* its low half; 0 if it is not known */
	uint32_t has_jumped;	 /* to another function, which has this frame too */
};

/* See emit_task.c. A task other than a thread has no items. */
struct open_frames {
	uint64_t count;
	uint64_t ended;	 /* the highest frame that has been left unseen since the last event */
	uint64_t cursor; /* an index that the verifier need not follow */
	struct open_frame items[OPEN_FRAME_LIMIT];
};

/* With --callees, a task that is in a probed call has this under its task_key. */
struct tree_gate {
	uint64_t depth; /* how many such calls it has entered, and not been seen to leave */
	uint64_t lost;	/* the marks that have found no room since the last that did */
};

/*
 * A task that is in a window has this under its task_key. All but the depth are of the outermost
 * window, and the last three are 0 where they are not known.
 */
struct window_state {
	uint64_t start;
	uint64_t depth;
	uint64_t task;
	uint64_t frame;
	uint64_t entry_stack;	 /* the stack pointer at the call's entry */
	uint64_t return_address; /* the low half of what that points to */
};

/* What the event of an open window waits under. */
struct window_key {
	struct task_key task;
	uint64_t token; /* its frame or its depth */
};

/* How that event begins. */
struct window_record {
	struct record_header header;
	struct record_call call;
	struct cell duration;
};

/*
 * One task's calls of one enclosure. A thread or a process that has ended never matches a new one.
 */
struct enclosure_key {
	uint64_t enclosure;
	/* The address of its task_struct; for a goroutine, of its process's first. */
	uint64_t thread;
	uint64_t life; /* changes with that thread, and with its program */
	uint64_t goroutine;
	uint64_t frame;
};

/* See emit_within.c. */
struct open_call {
	uint64_t frame;
	uint64_t outer;		  /* the frame of the next call outward; or 0 */
	struct call_key call;	  /* under which its values are */
	uint64_t return_mark;	  /* in the kernel, what its pending return is filed under */
	uint32_t return_address;  /* its low half; 0 if it is not known */
	uint32_t is_out_of_sight; /* it may have ended */
};

/* See emit_search.c. */
struct stack_finding {
	uint64_t outcome; /* a search_outcome, or the address of a suspect */
	uint64_t word;	  /* which was there */
};

/* See emit_rivals.c. */
enum stack_habit {
	STACKS_ARE_COPIED = 1,
	CALLS_ALL_RETURN = 2, /* no target has the means to throw or to longjmp */
	CALLS_WERE_SHELVED = 4,
	COPIER_MAY_LOAD = 8, /* at any time, and user space will hear of it late */
};

enum {
	INTERVAL_SHIFT = 40,
	EXAMINED_SIZE_COUNT = 256,
	STACK_VERDICT_BITS = 10,
};

struct control {
	uint64_t stack_habits;
	/* Hooks attach and detach one by one; this starts and stops them all at one instant. */
	uint64_t enabled;
	uint64_t claimed;	   /* how many events have asked for a place within -n */
	uint64_t lost;		   /* the sum of every COUNTER_LOST */
	uint64_t links_overlap;	   /* two links may cover one hook in one process */
	uint64_t stop_count;	   /* of the hooks that are stopped; only user space reads it */
	uint64_t outsider_program; /* counted from 1, one that a thread without the tag has hit */
	uint64_t has_doubtful_thread; /* it had too many perf events to search for the tag */
	uint64_t new_tasks_from;      /* the time from which every call of a new thread is seen */
	uint64_t open_calls, may_forget_calls; /* in MAP_OPEN_CALLS */
	uint64_t has_late_semaphore;	       /* a STEP_SEMAPHORE found one at 0 */
	uint64_t last_serial;		       /* of a row, a hold or a stack */
	/*
	 * The interval's number, above a count of the hits that have begun to add to its rows; and
	 * how many have finished, by its lowest bit. So user space knows when its rows are at rest.
	 */
	uint64_t interval, interval_leavers[2];
	uint64_t watchpoint_runs; /* how often the programs on watchpoints have run */
	uint64_t watchpoint_cost; /* nanoseconds, of a trap with no program */
	/*
	 * How many pages of code processes had when all their files were examined for habits, each
	 * at its own index; and a process that has been seen with another number.
	 */
	uint64_t examined_sizes[EXAMINED_SIZE_COUNT];
	uint64_t unexamined_pid;
	uint64_t stack_verdicts[1 << STACK_VERDICT_BITS]; /* see emit_own_stack.c */
};

enum {
	METER_PERIOD_BITS = 3,
	METER_PERIOD = 1 << METER_PERIOD_BITS, /* one hit in so many is timed, at random */
	METER_TIME_LIMIT = 100000, /* nanoseconds; a hit that took longer was off the CPU */
};

struct hook_state {
	uint32_t base_id;    /* what its routine's ids count from */
	uint32_t is_stopped; /* it does nothing, and new links leave it out */
	uint64_t address;    /* a kprobe's, whose routine may serve many */
	uint64_t timed_hits, timed_nanoseconds;
	uint64_t timed_unstepped; /* those hits in which the program performed the instruction */
	struct simple_instruction simple;
};

/* The context of a timer program. */
struct timer_request {
	uint64_t cookie;
	struct call_key key;
	uint64_t start;
	uint64_t return_address_is_on_stack;
	uint64_t stack_shift; /* how far its stack has moved since the entry */
	uint64_t present;     /* the address, in our own memory, of the buffer of plan/present.h */
};
