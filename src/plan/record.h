/*
 * The fixed parts of what a back end writes: an event's record, a remembered call, a table's row.
 */
#pragma once

#include "base/common.h"

enum {
	COMM_SIZE = 16,
	STACK_CHUNK_SIZE = 4096, /* no page is smaller */
	PT_REGS_SIZE_LIMIT = 272,
	PAYLOAD_LIMIT = 64 * 1024,
	KERNEL_CHAIN_LIMIT = 127, /* the kernel's own, by default */
};

/* Each record starts with an action's id, or with one of these. */
#define RECORD_STACK_CHUNK UINT32_MAX
#define RECORD_STACK_KEPT (UINT32_MAX - 1)
#define RECORD_STACK_DROPPED (UINT32_MAX - 2)

struct thread_identity {
	uint32_t tid, pid;
	char comm[COMM_SIZE];
	uint64_t address;
};

/* An action's layout says what follows. */
struct record_header {
	uint32_t id;
	uint16_t cpu;
	uint16_t from_timer; /* user space, not the thread, ran the program */
	uint64_t time;
	struct thread_identity thread;
};

struct record_call {
	uint64_t frame, start;	      /* `start` is 0 if the entry was not seen */
	uint64_t task, parent, ended; /* as in an event */
	union {
		uint64_t sender;      /* of a timeout's stack: the thread on which the call ended */
		uint64_t outer_count; /* of a window: it is not 0 if others are around it */
	};
};

enum tree_mark_kind {
	MARK_CALL,
	MARK_TAIL_CALL,
	MARK_RETURN,
	MARK_CLOSE,	   /* a probed call has ended, and any event of its return has been sent */
	MARK_OUT_OF_SIGHT, /* the same, but it goes on where it cannot be followed */
};

/* A record for --callees. It has the id of an edge or of a probed call, which is no action's. */
struct tree_mark {
	uint32_t id;
	uint32_t cpu; /* so that, read as a record_header, it is not from a timer */
	uint64_t time;
	uint32_t tid, pid;
	uint64_t task;
	uint64_t frame, caller_frame; /* the second may be 0 */
	uint32_t lost;		      /* the task's marks since its last, which found no room */
	uint32_t kind;
};

/* The kernel's frames, as its own unwinder finds them. */
struct kernel_chain {
	int64_t size;	 /* of the frames, in bytes; negative on failure */
	uint64_t caller; /* at a function's entry, the link register, which the frames lack; or 0 */
	uint32_t has_returned; /* the first frame is then the caller's */
	uint64_t frames[KERNEL_CHAIN_LIMIT];
};

/* What a handler sent. It is the end of its record, and is cut at PAYLOAD_LIMIT. */
struct payload {
	uint64_t size;
	uint64_t type;	 /* in the handler's BTF; 0 for raw bytes */
	uint64_t action; /* the id of the one that called the handler */
	uint8_t data[];
};

enum cell_status {
	CELL_PRESENT,
	CELL_NULL,
	CELL_UNREADABLE,   /* `value` is the address */
	CELL_FIRST_REASON, /* this and above index the compilation's reasons */
};

/* The outcome of one capture: a scalar, or the length, count or choice that the rest depends on. */
struct cell {
	uint64_t value;
	uint64_t status;
};

/* What follows the cell of a CAPTURE_LOOP, before its elements. */
struct loop_outcome {
	struct cell failure; /* of a turn */
	uint64_t found;	     /* at most one more than there is room for */
	uint64_t has_ended;
};

struct call_key {
	uint32_t id;
	uint32_t pid;
	uint64_t frame;
	uint64_t task;
};

/*
 * A call that suspends takes no stack with it. So if its timeout is to have one, that is sent at
 * the entry, and this then says whose it is, or that the call has ended.
 */
struct stack_notice {
	uint32_t id;
	uint32_t tid;
	uint32_t call, pid;
	uint64_t task, start;
};

/* A stack goes ahead of its event, a page at a time, so that only its live part is copied. */
struct stack_chunk {
	uint32_t id;
	uint32_t tid;
	uint32_t index; /* from 0 for each stack */
	uint32_t size;
	uint8_t data[STACK_CHUNK_SIZE];
};

/*
 * Both sides can keep a mirror for a thread, which starts as zeros. An address is at its low bits
 * there. A chunk whose index is one of these, plus an offset in the mirror, ends with its data.
 */
enum {
	MIRROR_SIZE = 32 << 10,
	MIRROR_BLOCK_SIZE = 128,
	CHUNK_FOR_MIRROR = 1 << 29, /* it has one block, and no size */
	CHUNK_FROM_MIRROR =
		1 << 30, /* a stack starts with `size` bytes from there, if that is possible */
};

struct stack_mirror {
	uint8_t bytes[MIRROR_SIZE];
	uint8_t block[MIRROR_BLOCK_SIZE]; /* the one that has just been read */
};

/* Each hit of an action adds to exactly one of the first six. */
enum counter {
	COUNTER_EMITTED,
	COUNTER_FILTERED,
	COUNTER_LOST,
	COUNTER_TABLE_FULL,
	COUNTER_UNDECIDED,
	COUNTER_ANSWERED, /* its handler gave 0, but sent records of its own */
	/* These are kept under a call's id. */
	COUNTER_ENTERED,
	COUNTER_LEFT,
	COUNTER_UNMATCHED,
	COUNTER_SETTLED, /* a timeout that a BPF program armed has expired or been cancelled */
	COUNTER_COUNT,
};

/* A remembered call. Its layout says what follows. */
struct call_header {
	uint64_t start;
	uint64_t load_bias;
	uint64_t mark;
	uint32_t twin_count;  /* on the shelf, how many more calls this stands for */
	uint16_t is_confused; /* it may be another call's */
	uint16_t may_live;    /* on the shelf: the call that took its frame did not prove it over */
	union {
		uint64_t is_jumping; /* it is between a tail call's jump and its landing */
		uint64_t task;	     /* of a CALL_RUN */
	};
};

/* What a call with a timeout has next. */
struct call_watch {
	uint64_t timeout;
	uint64_t has_expired;
	union {
		struct { /* on a thread */
			uint64_t
				live_registers; /* where the kernel keeps its user-mode registers */
			uint64_t return_address;
		};
		struct { /* in the kernel */
			uint64_t task_address;
			uint64_t return_mark; /* what the kernel files its pending return under */
		};
		struct { /* on a stack that moves */
			uint64_t stack_top_address;
			uint64_t stack_top; /* at the entry */
		};
	};
	struct thread_identity thread;
};
