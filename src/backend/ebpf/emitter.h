/*
 * What the parts of the code generator share.
 *
 * There is no register allocator. A tree leaves its value in R0, and may overwrite R1 to R5 and
 * KEPT; whatever must outlast that waits in a slot of the stack. A tree that fails jumps to a label
 * with a cell's value in R0 and its status in R1.
 */
#pragma once

#include "backend/ebpf/compile.h"
#include "ir/loop.h"

#define CONTEXT R6   /* the program's argument */
#define CALL R7	     /* the remembered call, or NULL, during a step that has one */
#define WORKSPACE R8 /* the record, key or call that captures are written to */
#define KEPT R9	     /* survives a helper, but not a tree */

enum {
	WORD = sizeof(uint64_t)
};

/* The fixed part of the stack, as offsets from the frame pointer. */
enum {
	SLOT_READ = -8, /* where a helper puts a word */
	SLOT_METER = -12,
	SLOT_BASE_ID = -16,
	SLOT_TIME = -24,
	SLOT_CALL_KEY = -48,
	SLOT_IS_LOOPING = -56,
	SLOT_RETURN_STACK = SLOT_IS_LOOPING, /* in a session, which has no loops to watch */
	SLOT_SCRATCH_OWNER = -60,	     /* the last part of that key */
	SLOT_SCRATCH_KEY = -72,
	SLOT_FREE = -72, /* slots_take() hands out what is below this */
	STACK_BYTES = 512,
	CALLBACK_STACK_BYTES = 32, /* what the verifier counts for an empty frame */
	STACK_WORKSPACE_LIMIT = 160,
};

#define CALL_KEY(member) (SLOT_CALL_KEY + (int)offsetof(struct call_key, member))
#define WATCH(layout, member)                                                                      \
	((int64_t)((layout)->watch_offset + offsetof(struct call_watch, member)))

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15) /* its fraction, in 64 bits */

/* An owner of scratch space is an id, or a handler's index with this. */
#define SCRATCH_OF_HANDLER UINT32_C(0x80000000)

enum {
	/* A stack pointer that is further than this from a frame is on another stack. */
	STACK_REACH = 8 << 20,
	PAGE_BYTES = 4096, /* no page is smaller */
};

enum {
	PREFETCH_LIMIT = 7
};

/* Neighbouring bytes that were read at once, for the loads that would have read them one by one. */
struct prefetch {
	enum address_space space;
	const struct expr *base; /* NULL for the module's own data */
	int64_t start, end;
	unsigned uses;
	int buffer, has_failed; /* on the stack */
};

/* What lasts for a whole compilation. */
struct generator {
	struct arena *arena;
	struct bpf_environment *environment;
	struct compilation *compilation;
	struct table reasons, constant_offsets;
	struct table module_addresses; /* each one's position, from 1 */
	uint32_t *first_actions;       /* by probe, the id of one */
	uint32_t attachment_count;
	struct text constants;
	bool has_loops; /* their callbacks take some of the stack from every routine */
	VECTOR(struct instructions) callbacks;
	struct table callback_numbers; /* from 1, by their instructions */
};

/* Where generated code runs, which settles what CONTEXT points to. */
enum execution_context {
	IN_UPROBE,     /* the thread's registers in user mode */
	IN_KPROBE,     /* its registers in the kernel */
	IN_SESSION,    /* the same at a return, less the stack pointer: see emit_await_return() */
	IN_TRACEPOINT, /* the tracepoint's record */
	IN_WATCHPOINT, /* a sample, as below, of a hook */
	IN_TIMER,      /* a timer_request; the thread is ours */
	IN_SERVICE,    /* a handler_hit */
	IN_SAMPLE,     /* a sample, which may have been taken in the kernel; there is no hook */
};

/* Which call of an enclosure a step's task is in, as a call_key on the stack. */
struct answer {
	const struct enclosure *enclosure;
	int slots;
};

/* What lasts for one routine. */
struct emitter {
	struct generator *generator;
	struct assembler *code;
	const struct hook *hook;
	const struct step *step;
	const struct arch *arch; /* the target's */
	bool can_sleep;
	bool shares_stack; /* with a handler, which should get as much of it as can be */
	enum execution_context context;
	uint32_t base_id;
	int hit_slot;	  /* at a watchpoint, where the pointer to its watchpoint_hit is */
	size_t loop_cost; /* how many more instructions the verifier will see than there are */

	uint64_t taken_slots; /* a bit for each word below SLOT_FREE */
	bool is_out_of_slots;
	size_t oversized_trees;		  /* each became a failure */
	const struct probe *unfilterable; /* one whose filter was among those; may be NULL */
	struct prefetch prefetches[PREFETCH_LIMIT];
	size_t prefetch_count;
	struct answer answers[ASKED_LIMIT];
	size_t answer_count;
	int stack_serial; /* its slot, during an action that has a stack for a key */
	struct tree_state *tree;
	struct scope *scope; /* of the innermost variables; may be NULL */
	size_t scope_count;
};

/* The offset of `size` free bytes of the stack. If there are none, sets is_out_of_slots. */
int slots_take(struct emitter *emitter, size_t size);
void slots_release(struct emitter *emitter, int offset, size_t size);
size_t slots_left(const struct emitter *emitter);

/* Sets R0 and R1 as for a failure with this reason, which must outlive the compilation. */
void emit_reason(struct emitter *emitter, const char *reason);
/* The same, and jumps. */
void emit_failure(struct emitter *emitter, const char *reason, struct label failed);

/* Where these bytes are among the constants. */
uint32_t generator_constant(struct generator *generator, struct bytes bytes);

void emit_id(struct emitter *emitter, enum bpf_register to, uint32_t id);

/* Calls a helper on a map and the key at base + offset. R3 and R4 pass through. */
void emit_map_call(struct emitter *emitter, enum bpf_func_id helper, unsigned map,
		   enum bpf_register base, int64_t offset);

/* Adds one to a counter of `id`: that whose offset is in KEPT, or the one named. */
void emit_count_kept(struct emitter *emitter, uint32_t id);
void emit_count(struct emitter *emitter, uint32_t id, enum counter counter);
void emit_choose_counter(struct emitter *emitter, enum counter counter);

/* Copies between two pieces of the program's own memory. */
void emit_copy(struct emitter *emitter, enum bpf_register to, int64_t to_offset,
	       enum bpf_register from, int64_t from_offset, uint32_t size);

/* Completes SLOT_SCRATCH_KEY, once SLOT_SCRATCH_OWNER is set. */
void emit_scratch_key(struct emitter *emitter);

/* Points WORKSPACE at a new entry of the scratch map, under that key. */
void emit_scratch_open(struct emitter *emitter, struct label no_room);

/* Points WORKSPACE at `size` zeroed bytes, which last until it is closed. */
struct workspace {
	int slots;
	uint32_t size;
};

struct workspace emit_workspace_open(struct emitter *emitter, uint32_t size, struct label no_room);
void emit_workspace_close(struct emitter *emitter, struct workspace workspace);

static inline bool emitter_in_kernel(const struct emitter *emitter)
{
	return binary_in_kernel(emitter->hook->binary);
}

/* How much of a pt_regs has the registers that an unwinder may want. */
static inline uint32_t saved_registers_size(const struct arch *kernel)
{
	uint32_t size = 0;

	for (size_t i = 0; i < kernel->register_count; i++)
		size = MAX(size, kernel->registers[i].pt_regs_offset + WORD);
	return size;
}

/* Where the kernel saves a register of the target's; NULL if it does not. */
static inline const struct arch_register *emitter_register(const struct emitter *emitter,
							   unsigned number)
{
	return arch_register_in_kernel(emitter->arch, number,
				       emitter->generator->environment->kernel);
}

static inline const struct call_layout *emitter_call_layout(const struct emitter *emitter)
{
	return &emitter->generator->compilation->call_layouts[emitter->step->call->id];
}

static inline const struct map_description *emitter_map(const struct emitter *emitter, unsigned map)
{
	return &emitter->generator->compilation->maps.items[map];
}
