/*
 * The functions that stand in for the kernel's helpers. They are written in eBPF too, each for one
 * map and with its sizes as constants. So they need no compiler, and are translated with the rest.
 *
 * A function may overwrite R0 to R5 and SPARE. If it writes to R6 to R9, they are saved for it.
 */
#pragma once

#include "backend/ebpf/emitter.h"
#include "backend/native/layout.h"

#define SPARE ((enum bpf_register)CODER_SPARE)
#define LANE ((enum bpf_register)CODER_PINNED) /* points to the hit's native_lane */

enum function_kind {
	FUNCTION_MAIN,
	FUNCTION_DISPATCH,
	FUNCTION_ROUTINE,
	FUNCTION_CALLBACK,
	FUNCTION_LOOP, /* by its callback */
	FUNCTION_LOOKOUT,
	FUNCTION_REQUEST,     /* by its kind */
	FUNCTION_SYSTEM_CALL, /* by its number */
	FUNCTION_CLOCK,
	FUNCTION_CPU,
	FUNCTION_COMM,
	FUNCTION_THREAD,
	FUNCTION_ASK_THREAD,
	FUNCTION_COPY,
	FUNCTION_ZERO,
	FUNCTION_READ_DIRECTLY,
	FUNCTION_READ_OWN_DATA,
	FUNCTION_READ_BY_KERNEL,
	FUNCTION_READ,
	FUNCTION_READ_STACK,
	FUNCTION_READ_STRING,
	FUNCTION_OFF_STACK,
	FUNCTION_RESERVE,
	FUNCTION_LOOKUP, /* these three by their map */
	FUNCTION_UPDATE,
	FUNCTION_DELETE,
	FUNCTION_KIND_COUNT,
};

/* The part of the frame that lies below the routine's. */
struct hit {
	struct native_thread stranger; /* for a thread that cannot be remembered */
	uint64_t registers, cookie;
	uint64_t lane;
	uint64_t time;	 /* 0 until the clock has been read */
	uint64_t thread; /* points to a native_thread; 0 until that has been sought */
	uint64_t stamp;	 /* of its last record; 0 before the first */
	uint64_t meter;
	uint64_t string_end;
	uint64_t arguments[4];				/* of a call that leaves the image */
	uint64_t word;					/* what such a call reads */
	uint64_t tag, attempts, victim_tag, victim_age; /* while a key is added */
};

enum {
	FRAME_BYTES = STACK_BYTES + sizeof(struct hit),
};

#define HIT(member) ((int64_t)offsetof(struct hit, member) - FRAME_BYTES)
#define THREAD(member) ((int64_t)offsetof(struct native_thread, member))
#define SETTING(member) offsetof(struct native_settings, member)
#define HEADER(runtime, member) ((runtime)->layout->header + offsetof(struct native_header, member))
#define PROCESS(runtime, member)                                                                   \
	((runtime)->layout->process + offsetof(struct native_process, member))

/* From its low end, a cookie has the hook's index, the routine's number and what that needs. */
enum {
	COOKIE_FIELD_BITS = 20,
	COOKIE_NEEDS_THREAD = 2 * COOKIE_FIELD_BITS,
	COOKIE_BASE_ID_SHIFT,
};

struct runtime {
	const struct native_layout *layout;
	const struct native_options *options;
	const struct arch *arch;
	size_t routine_count;
	struct assembler *code; /* of the function that is being written */
};

/* translate.c */

void emit_function_call(struct assembler *code, enum function_kind kind, uint32_t argument);
void emit_special(struct assembler *code, enum coder_special special, uint32_t argument);
/* The ends of one of the image's `guarded` ranges. */
void emit_guard_start(struct assembler *code);
void emit_guard_end(struct assembler *code);
/* Points a register at an offset in the data, or loads the word there. */
void emit_data_address(struct assembler *code, enum bpf_register to, uint64_t offset);
void emit_data_load(struct assembler *code, enum bpf_register to, uint64_t offset);

/* needs.c */

/* Whether a routine must know its thread before it starts. */
bool routine_needs_thread(const struct compilation *compilation,
			  const struct instructions *routine);

/* Each of the rest writes a whole function, unless it is said to be inline. */

/* emit_entry.c */

void runtime_main(const struct runtime *runtime, uint32_t unused);
void runtime_dispatch(const struct runtime *runtime, uint32_t part);
void runtime_loop(const struct runtime *runtime, uint32_t callback);
void runtime_clock(const struct runtime *runtime, uint32_t unused);
void runtime_cpu(const struct runtime *runtime, uint32_t unused);
/* With R1 to R5 and SPARE. It gives -EPERM if the kernel may not be asked. */
void runtime_system_call(const struct runtime *runtime, uint32_t number);

/* emit_thread.c */

/* Leaves in R0 and in the hit a pointer to the native_thread; 0 if that cannot be known. */
void runtime_thread(const struct runtime *runtime, uint32_t unused);
void runtime_ask_thread(const struct runtime *runtime, uint32_t unused);
void runtime_comm(const struct runtime *runtime, uint32_t unused);

/* Inline. */
void emit_epoch(const struct runtime *runtime, enum bpf_register to);

/* emit_lookouts.c */

void runtime_lookout(const struct runtime *runtime, uint32_t unused);
void runtime_request(const struct runtime *runtime, uint32_t kind);

/* emit_reads.c. These take bpf_probe_read_user()'s arguments. */

void runtime_copy(const struct runtime *runtime, uint32_t unused);
void runtime_zero(const struct runtime *runtime, uint32_t unused); /* it keeps R0 */
/* It keeps its arguments, and gives 0 unless it may not. */
void runtime_read_directly(const struct runtime *runtime, uint32_t unused);
void runtime_read_own_data(const struct runtime *runtime, uint32_t unused);
/* R4 is the thread's id. It gives 0, -EFAULT, or -EPERM if the kernel may not be asked. */
void runtime_read_by_kernel(const struct runtime *runtime, uint32_t unused);
void runtime_read(const struct runtime *runtime, uint32_t unused);
void runtime_read_stack(const struct runtime *runtime, uint32_t unused);
void runtime_read_string(const struct runtime *runtime, uint32_t unused);
void runtime_off_stack(const struct runtime *runtime, uint32_t unused); /* it takes none */

/* emit_ring.c */

void runtime_reserve(const struct runtime *runtime, uint32_t unused);
/* Inline, for the record at R1. */
void emit_finish_record(struct assembler *code, unsigned state);

/* emit_maps.c */

void runtime_lookup(const struct runtime *runtime, uint32_t map);
void runtime_update(const struct runtime *runtime, uint32_t map);
void runtime_delete(const struct runtime *runtime, uint32_t map);
