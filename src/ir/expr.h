/*
 * The expression tree. DWARF locations, CFI rules, filters and member accesses all become this,
 * and the eBPF emitter, the tracefs writer and the interpreter all consume it.
 *
 * Every node gives 64 bits, or fails with a reason; a node whose operand fails, fails. Narrower
 * arithmetic is spelled with expr_extend(). Nodes are immutable, and a builder makes each distinct
 * node once, so equal trees are equal pointers and a tree may be a DAG.
 */
#pragma once

#include "base/arena.h"
#include "base/table.h"

/* The numbers of these four enumerations are stored in plan files. */
enum expr_kind {
	EXPR_CONSTANT = 0,
	EXPR_REGISTER = 1,    /* zero-extended from the target's width */
	EXPR_ADDRESS = 2,     /* a link-time address of the site's module, plus the load bias */
	EXPR_CONTEXT = 3,     /* something about the hit */
	EXPR_UNAVAILABLE = 4, /* always fails */
	EXPR_LOAD = 5,	      /* zero-extended; fails on an unreadable address */
	EXPR_EXTEND = 6,
	EXPR_BINARY = 7,
	EXPR_CONDITIONAL = 8, /* evaluates only the branch that it takes */
	EXPR_ENTRY = 9,	      /* what its operand gave at the entry of the out-of-line function */
	EXPR_MATCH = 10,      /* 1 if a string in the target equals or matches a pattern, else 0 */
	/*
	 * Where a link-time address of the site's kernel module, or of the kernel itself, is now.
	 * For a per-CPU variable that is what a CPU's offset is added to.
	 */
	EXPR_KERNEL_ADDRESS = 11,
	EXPR_OTHERWISE = 12, /* its first operand, or the second where that fails */
	/* These three are described in ir/loop.h. */
	EXPR_VARIABLE = 13,
	EXPR_ASSIGN = 14,
	EXPR_LOOP = 15,
	/*
	 * The id of the innermost call of an enclosure (plan/plan.h) that the task is in, or one of
	 * the two below. It fails if that cannot be known.
	 */
	EXPR_WITHIN = 16,
	EXPR_SAVED = 17,  /* a value that such a call saved; its operand is the EXPR_WITHIN */
	EXPR_VECTOR = 18, /* a word of a vector register; only a jump probe has those */
	EXPR_NOW = 19,	  /* its operand, when a timeout fires: see plan/present.h */
};

#define WITHIN_NO_CALL UINT32_MAX
#define WITHIN_UNSEEN_CALL (UINT32_MAX - 1) /* it began before tracing did */

enum expr_operator {
	EXPR_ADD = 0,
	EXPR_SUBTRACT = 1,
	EXPR_MULTIPLY = 2,
	EXPR_DIVIDE_SIGNED = 3, /* these four fail on a zero divisor, and truncate toward zero */
	EXPR_DIVIDE_UNSIGNED = 4,
	EXPR_REMAINDER_SIGNED = 5,
	EXPR_REMAINDER_UNSIGNED = 6,
	EXPR_AND = 7,
	EXPR_OR = 8,
	EXPR_XOR = 9,
	EXPR_SHIFT_LEFT = 10, /* shifts take their count modulo 64 */
	EXPR_SHIFT_RIGHT_SIGNED = 11,
	EXPR_SHIFT_RIGHT_UNSIGNED = 12,
	EXPR_EQUAL = 13, /* comparisons give 0 or 1 */
	EXPR_NOT_EQUAL = 14,
	EXPR_LESS_SIGNED = 15,
	EXPR_LESS_UNSIGNED = 16,
	EXPR_LESS_EQUAL_SIGNED = 17,
	EXPR_LESS_EQUAL_UNSIGNED = 18,
};

enum expr_context {
	CONTEXT_PID = 0,
	CONTEXT_TID = 1,
	CONTEXT_PARENT_PID = 2,
	CONTEXT_UID = 3,
	CONTEXT_CGROUP = 4,	 /* the id of the thread's group in the unified hierarchy */
	CONTEXT_KERNEL_TASK = 5, /* the address of its task_struct */
	CONTEXT_CPU = 6,
	CONTEXT_TIME = 7,      /* CLOCK_MONOTONIC, in nanoseconds; the same throughout a hit */
	CONTEXT_COMM_LOW = 8,  /* the first eight bytes of the thread's name, zero-padded */
	CONTEXT_COMM_HIGH = 9, /* and the last eight */
	CONTEXT_THREAD_POINTER = 10, /* the base of thread-local storage */
	CONTEXT_TASK = 11,     /* the address of the future or coroutine that a step's run is for */
	CONTEXT_RUN_TIME = 12, /* the nanoseconds that the thread has run, plus a constant */
	/* The bounds that the kernel noted as it loaded the process's program. */
	CONTEXT_CODE_START = 13,
	CONTEXT_CODE_END = 14,
	CONTEXT_DATA_END = 15,
	CONTEXT_STACK_START = 16,
	CONTEXT_OFF_STACK = 17, /* 1 if the thread runs on a stack that is not its own */
};

enum address_space {
	SPACE_USER = 0,
	SPACE_KERNEL = 1,
	SPACE_RECORD = 2, /* a tracepoint's record; addresses are offsets into it */
};

/* The longest string that EXPR_MATCH can match against a glob; a longer one fails. */
enum {
	EXPR_MATCH_LIMIT = 1024
};
#define EXPR_MATCH_TOO_LONG "the string is too long to match"

struct expr {
	enum expr_kind kind;
	const struct expr *operands[3]; /* the unused ones are NULL */
	uint32_t id;			/* dense, and above those of its operands */
	uint32_t depth;			/* 1 for a leaf */
	bool can_fail;

	uint64_t constant;    /* CONSTANT, ADDRESS, KERNEL_ADDRESS, LOOP, WITHIN and SAVED */
	bool in_whole_kernel; /* KERNEL_ADDRESS */
	unsigned binary; /* KERNEL_ADDRESS: the place in the plan, from 1, of another part; or 0 */
	unsigned number; /* REGISTER, VARIABLE and ASSIGN; VECTOR: two for each register */
	enum expr_context context;    /* CONTEXT */
	enum expr_operator operation; /* BINARY */
	enum address_space space;     /* LOAD and MATCH; SAVED: where it points, if it does */
	unsigned size;		      /* LOAD: 1, 2, 4 or 8 bytes */
	unsigned bits;		      /* EXTEND: how many low bits are kept */
	bool is_signed;		      /* EXTEND */
	bool is_glob;		      /* MATCH */
	const char *text;	      /* UNAVAILABLE: the reason; MATCH: the pattern */
};

/* Start with `{ .arena = arena }`. Nodes live in the arena, and outlive the builder. */
struct expr_builder {
	struct arena *arena;
	struct table nodes, texts;
	unsigned variable_count;
	bool reads_vectors; /* else what is in a vector register is unavailable */
};

void expr_builder_free(struct expr_builder *builder);

/*
 * The constructors fold constants and simplify, so a result may be of another kind. They copy
 * their strings. A tree deeper than EXPR_DEPTH_LIMIT becomes unavailable, which bounds every
 * recursion over one.
 */
enum {
	EXPR_DEPTH_LIMIT = 512
};

const struct expr *expr_constant(struct expr_builder *builder, uint64_t constant);
const struct expr *expr_register(struct expr_builder *builder, unsigned number);
const struct expr *expr_vector(struct expr_builder *builder, unsigned number);
const struct expr *expr_address(struct expr_builder *builder, uint64_t link_address);
const struct expr *expr_kernel_address(struct expr_builder *builder, uint64_t link_address,
				       bool in_whole_kernel);
const struct expr *expr_binary_address(struct expr_builder *builder, unsigned binary,
				       uint64_t link_address);
const struct expr *expr_context(struct expr_builder *builder, enum expr_context context);
const struct expr *expr_unavailable(struct expr_builder *builder, const char *reason);

/* Little-endian, of 1 to 8 bytes. */
const struct expr *expr_load(struct expr_builder *builder, enum address_space space,
			     const struct expr *address, unsigned size);
const struct expr *expr_extend(struct expr_builder *builder, const struct expr *value,
			       unsigned bits, bool is_signed);
const struct expr *expr_binary(struct expr_builder *builder, enum expr_operator operation,
			       const struct expr *left, const struct expr *right);
const struct expr *expr_conditional(struct expr_builder *builder, const struct expr *condition,
				    const struct expr *if_true, const struct expr *if_false);
const struct expr *expr_otherwise(struct expr_builder *builder, const struct expr *value,
				  const struct expr *fallback);
const struct expr *expr_entry(struct expr_builder *builder, const struct expr *value);
const struct expr *expr_now(struct expr_builder *builder, const struct expr *value);
const struct expr *expr_within(struct expr_builder *builder, uint64_t enclosure);
const struct expr *expr_saved(struct expr_builder *builder, const struct expr *within,
			      uint32_t call, uint32_t index, enum address_space space);

static inline uint32_t expr_saved_call(const struct expr *saved)
{
	return (uint32_t)(saved->constant >> 32);
}

static inline uint32_t expr_saved_index(const struct expr *saved)
{
	return (uint32_t)saved->constant;
}

/*
 * The string starts at `address`, and ends at a zero byte or after `length` bytes, whichever is
 * first. `length` may be NULL. A NULL address with no length matches nothing. A glob has `*`, `?`,
 * `[set]` and backslash escapes.
 */
const struct expr *expr_match(struct expr_builder *builder, enum address_space space,
			      const struct expr *address, const struct expr *length,
			      const char *pattern, bool is_glob);

/* A node of the same kind and attributes as `node`, which need not be the builder's own. */
const struct expr *expr_like(struct expr_builder *builder, const struct expr *node,
			     const struct expr *const *operands);

/* `left OPERATION constant`. */
const struct expr *expr_binary_constant(struct expr_builder *builder, enum expr_operator operation,
					const struct expr *left, uint64_t constant);
const struct expr *expr_offset(struct expr_builder *builder, const struct expr *base,
			       int64_t offset);

/* The `width` bits of `value` from bit `offset` up. */
const struct expr *expr_bits(struct expr_builder *builder, const struct expr *value,
			     unsigned offset, unsigned width, bool is_signed);

/* A conditional that evaluates both arms. `condition` is 0 or 1. */
const struct expr *expr_select(struct expr_builder *builder, const struct expr *condition,
			       const struct expr *if_true, const struct expr *if_false);

/* The lesser of two unsigned values. */
const struct expr *expr_at_most(struct expr_builder *builder, const struct expr *value,
				const struct expr *limit);

/* The low `size` (1 to 8) bytes of `value`, which has no others, in the reverse order. */
const struct expr *expr_swap_bytes(struct expr_builder *builder, const struct expr *value,
				   unsigned size);

/* Splits an address into a base and a constant offset, which may be 0. */
const struct expr *expr_split_offset(const struct expr *address, int64_t *offset);

/*
 * A copy of the tree in which each node that `replace` gives a substitute for is replaced, from
 * the root down. Where it gives NULL, the node's operands are rewritten in turn.
 */
typedef const struct expr *expr_replacer(void *closure, const struct expr *node);
const struct expr *expr_rewrite(struct expr_builder *builder, const struct expr *expr,
				expr_replacer *replace, void *closure);

/* Visits each distinct node once, from the root down, but not below one that gives false. */
typedef bool expr_visitor(void *closure, const struct expr *node);
void expr_visit(const struct expr *expr, expr_visitor *visit, void *closure);

bool expr_contains(const struct expr *expr, enum expr_kind kind);
/* A visitor that adds the bit of each register to a uint64_t. */
expr_visitor expr_note_register;
/* Visitors that set a bool: at $time, at an EXPR_ENTRY, and at an EXPR_VECTOR. */
expr_visitor expr_note_time, expr_note_entry, expr_note_vector;

/* What `operation` gives; false on a zero divisor. */
bool expr_compute(enum expr_operator operation, uint64_t left, uint64_t right, uint64_t *result);

static inline bool expr_is_division(enum expr_operator operation)
{
	return operation >= EXPR_DIVIDE_SIGNED && operation <= EXPR_REMAINDER_UNSIGNED;
}

static inline bool expr_is_comparison(enum expr_operator operation)
{
	return operation >= EXPR_EQUAL;
}
