#include "backend/ebpf/emit_own_stack.h"

#include <unistd.h>

#include "backend/ebpf/emit_context.h"
#include "backend/ebpf/emit_loop.h"
#include "backend/ebpf/emit_read.h"
#include "backend/ebpf/emit_run_time.h"

#define SLOT(member) (slots + (int)offsetof(struct descent_slots, member))

struct descent_slots {
	uint64_t stack_pointer;
	uint64_t address; /* from the top of the stack downward */
	uint64_t key;	  /* an even hash of the thread and the stack pointer's page */
};

/* It stops short of the stack pointer only at a page that cannot be read. */
static void emit_descend_page(struct emitter *emitter, int slots)
{
	struct assembler *code = emitter->code;
	struct label stop = asm_label(code);

	asm_load(code, WORD, KEPT, FRAME_POINTER, SLOT(address));
	asm_alu_constant(code, BPF_SUB, KEPT, PAGE_BYTES);
	emit_store_hidden(code, SLOT(address), KEPT);
	asm_load(code, WORD, R0, FRAME_POINTER, SLOT(stack_pointer));
	asm_jump_if(code, BPF_JLE, KEPT, R0, stop);
	emit_read_word(emitter, SPACE_USER, 1, stop);
	asm_return(code, 0);
	asm_place(code, stop);
	asm_return(code, 1);
}

static void emit_make_key(struct assembler *code, int slots)
{
	asm_call(code, BPF_FUNC_get_current_pid_tgid);
	asm_alu_constant(code, BPF_MUL, R0, GOLDEN_RATIO);
	asm_load(code, WORD, R1, FRAME_POINTER, SLOT(stack_pointer));
	asm_alu_constant(code, BPF_DIV, R1, PAGE_BYTES);
	asm_alu(code, BPF_XOR, R0, R1);
	asm_alu_constant(code, BPF_MUL, R0, GOLDEN_RATIO << 1);
	asm_store(code, WORD, FRAME_POINTER, SLOT(key), R0);
}

/* Loads the key into R3, and points R1 at its place in `stack_verdicts`. It keeps R0. */
static void emit_find_verdict(struct assembler *code, int slots)
{
	asm_load(code, WORD, R3, FRAME_POINTER, SLOT(key));
	asm_move(code, R2, R3);
	asm_alu_constant(code, BPF_RSH, R2, 64 - STACK_VERDICT_BITS);
	asm_alu_constant(code, BPF_MUL, R2, WORD);
	asm_map_value(code, R1, MAP_CONTROL, offsetof(struct control, stack_verdicts));
	asm_alu(code, BPF_ADD, R1, R2);
}

/*
 * Gives 1 if a guard lies between the top and the stack pointer, and remembers that with the key.
 * Going down, it reads nothing but the thread's own stack.
 */
static void emit_descend(struct emitter *emitter, int slots, struct label unknown)
{
	struct assembler *code = emitter->code;
	struct label has_verdict = asm_label(code), done = asm_label(code);

	emit_make_key(code, slots);
	emit_find_verdict(code, slots);
	asm_load(code, WORD, R0, R1, 0);
	asm_alu(code, BPF_XOR, R0, R3);
	asm_jump_if_constant(code, BPF_JLE, R0, 1, done);
	emit_repeat(emitter, STACK_REACH / PAGE_BYTES, emit_descend_page, slots);
	asm_load(code, WORD, R1, FRAME_POINTER, SLOT(address));
	asm_load(code, WORD, R2, FRAME_POINTER, SLOT(stack_pointer));
	asm_set(code, R0, 0);
	asm_jump_if(code, BPF_JLE, R1, R2, has_verdict);
	/* Without waiting for it, a page that was never touched looks like a guard. */
	if (!emitter->can_sleep)
		asm_jump(code, unknown);
	asm_set(code, R0, 1);
	asm_place(code, has_verdict);
	emit_find_verdict(code, slots);
	asm_alu(code, BPF_OR, R3, R0);
	asm_store(code, WORD, R1, 0, R3);
	asm_place(code, done);
}

/* Makes R0, which may be the top of a stack, the depth of the stack pointer beneath it. */
static void emit_depth(struct assembler *code, int slots)
{
	asm_load(code, WORD, R1, FRAME_POINTER, SLOT(stack_pointer));
	asm_alu(code, BPF_SUB, R0, R1);
}

/* With a raised limit, the first thread's stack may have grown further than STACK_REACH. */
static void emit_jump_if_on_first_stack(struct emitter *emitter, int slots, struct label target,
					struct label unknown)
{
	struct assembler *code = emitter->code;

	emit_context(emitter, CONTEXT_STACK_START, unknown);
	emit_depth(code, slots);
	asm_jump_if_constant(code, BPF_JLT, R0, STACK_REACH, target);
	asm_move(code, KEPT, R0);
	if (!emit_of_memory(emitter, "stack_vm"))
		return;
	asm_alu_constant(code, BPF_MUL, R0, (uint64_t)getpagesize());
	asm_alu_constant(code, BPF_ADD, R0, STACK_REACH);
	asm_jump_if(code, BPF_JLT, KEPT, R0, target);
}

static void emit_jump_if_on_signal_stack(struct emitter *emitter, int slots, struct label target)
{
	struct assembler *code = emitter->code;

	if (!emit_of_task(emitter, "sas_ss_sp"))
		return;
	asm_load(code, WORD, KEPT, FRAME_POINTER, SLOT(stack_pointer));
	asm_alu(code, BPF_SUB, KEPT, R0);
	if (emit_of_task(emitter, "sas_ss_size"))
		asm_jump_if(code, BPF_JLT, KEPT, R0, target);
}

/* Goes on if the stack pointer is on no stack of the thread's. */
static void emit_seek_stack(struct emitter *emitter, int slots, struct label is_own,
			    struct label unknown)
{
	struct assembler *code = emitter->code;
	struct label is_elsewhere = asm_label(code);

	emit_register(emitter, emitter->arch->stack_pointer, unknown);
	emit_store_hidden(code, SLOT(stack_pointer), R0);
	emit_jump_if_on_first_stack(emitter, slots, is_own, unknown);
	/* A handler there may have interrupted either kind. */
	emit_jump_if_on_signal_stack(emitter, slots, unknown);
	asm_call(code, BPF_FUNC_get_current_pid_tgid);
	asm_move(code, R1, R0);
	asm_alu_constant(code, BPF_RSH, R1, 32);
	asm_extend(code, R0, 32, false);
	asm_jump_if(code, BPF_JEQ, R0, R1, is_elsewhere);

	emit_context(emitter, CONTEXT_THREAD_POINTER, unknown);
	emit_store_hidden(code, SLOT(address), R0);
	emit_depth(code, slots);
	asm_jump_if_constant(code, BPF_JGE, R0, STACK_REACH, is_elsewhere);
	emit_descend(emitter, slots, unknown);
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, is_own);
	asm_place(code, is_elsewhere);
}

static void emit_in_kernel(struct emitter *emitter, struct label unknown)
{
	struct assembler *code = emitter->code;
	struct label is_own = asm_label(code), done = asm_label(code);
	int slots = slots_take(emitter, sizeof(struct descent_slots));

	emit_seek_stack(emitter, slots, is_own, unknown);
	asm_set(code, R0, 1);
	asm_jump(code, done);
	asm_place(code, is_own);
	asm_set(code, R0, 0);
	asm_place(code, done);
	slots_release(emitter, slots, sizeof(struct descent_slots));
}

void emit_is_off_stack(struct emitter *emitter, struct label failed)
{
	struct assembler *code = emitter->code;
	struct label unknown = asm_label(code), done = asm_label(code);

	if (emitter->generator->environment->in_process) {
		asm_call_own(code, HELPER_OFF_STACK);
		asm_jump_if_constant(code, BPF_JSLT, R0, 0, unknown);
	} else if (emitter->generator->has_loops && !emitter->scope) {
		emit_in_kernel(emitter, unknown);
	} else {
		asm_jump(code, unknown); /* only a damaged plan asks here */
	}
	asm_jump(code, done);
	asm_place(code, unknown);
	emit_failure(emitter, "the bounds of the thread's stack are not known", failed);
	asm_place(code, done);
}
