/*
 * Copies a thread's registers and the live part of its stack, for user space to unwind.
 *
 * The copy ends at the first unreadable page, which is the top of the main thread's stack, or at
 * the thread pointer, as the C library puts another thread's descriptor right above its stack.
 *
 * A timeout shows the stack at its call's entry. Only the frames of the callers are wanted for
 * that, and they do not change while the call lasts.
 */
#include "bpfgen/emitter.h"

struct stack_slots {
	uint64_t end, index;
};

static void emit_stack_pointer(struct emitter *emitter, struct label failed)
{
	const struct arch *arch = emitter->arch;
	const struct arch_register *saved = emitter_register(emitter, arch->stack_pointer);

	if (step_is_timeout(emitter->step)) {
		asm_load(emitter->code, WORD, R0, CALL,
			 emitter_call_layout(emitter)->registers_offset + saved->pt_regs_offset);
	} else if (emitter_in_kernel(emitter) || emitter->is_service) {
		emit_user_registers(emitter, FRAME_POINTER, SLOT_READ, saved->pt_regs_offset, WORD);
		asm_load(emitter->code, WORD, R0, FRAME_POINTER, SLOT_READ);
	} else {
		emit_register(emitter, arch->stack_pointer, failed);
	}
}

/* Sends the rest of the page at KEPT, and leaves in R0 how many bytes that was. */
static void emit_chunk(struct emitter *emitter, int slots, struct label no_room)
{
	struct assembler *code = emitter->code;
	struct label was_read = asm_label(code);

	emit_reserve(emitter, sizeof(struct stack_chunk), no_room);
	asm_store_constant(code, 4, WORKSPACE, offsetof(struct stack_chunk, id),
			   (int32_t)RECORD_STACK_CHUNK);
	emit_thread_ids(emitter);
	asm_store(code, 4, WORKSPACE, offsetof(struct stack_chunk, tid), R0);
	asm_load(code, WORD, R0, FRAME_POINTER, slots + (int)offsetof(struct stack_slots, index));
	asm_store(code, 4, WORKSPACE, offsetof(struct stack_chunk, index), R0);
	asm_move(code, R2, KEPT);
	asm_alu_constant(code, BPF_XOR, R2, UINT64_MAX);
	asm_alu_constant(code, BPF_AND, R2, STACK_CHUNK_SIZE - 1);
	asm_alu_constant(code, BPF_ADD, R2, 1);
	asm_store(code, 4, WORKSPACE, offsetof(struct stack_chunk, size), R2);
	emit_try_read(emitter, SPACE_USER, WORKSPACE, offsetof(struct stack_chunk, data));
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, was_read);
	asm_store_constant(code, 4, WORKSPACE, offsetof(struct stack_chunk, size), 0);
	asm_place(code, was_read);
	asm_load(code, 4, R0, WORKSPACE, offsetof(struct stack_chunk, size));
	asm_store(code, WORD, FRAME_POINTER, SLOT_READ, R0);
	emit_submit(emitter, sizeof(struct stack_chunk));
	asm_load(code, WORD, R0, FRAME_POINTER, SLOT_READ);
}

void emit_stack(struct emitter *emitter, struct label no_room)
{
	uint32_t chunks = emitter->generator->environment->stack_limit / STACK_CHUNK_SIZE + 1;
	struct assembler *code = emitter->code;
	struct label has_end = asm_label(code), next = asm_label(code), done = asm_label(code);
	int slots, end, index;
	size_t start;

	if (emitter->hook->kind == HOOK_TIMER) /* user space has read the stack already */
		return;
	slots = slots_take(emitter, sizeof(struct stack_slots));
	end = slots + (int)offsetof(struct stack_slots, end);
	index = slots + (int)offsetof(struct stack_slots, index);
	emit_context(emitter, CONTEXT_THREAD_POINTER, has_end);
	asm_place(code, has_end);
	asm_store(code, WORD, FRAME_POINTER, end, R0);
	emit_stack_pointer(emitter, no_room);
	asm_move(code, KEPT, R0);

	start = code->instructions.count;
	asm_set(code, R1, 0);
	asm_place(code, next);
	asm_store(code, WORD, FRAME_POINTER, index, R1);
	emit_chunk(emitter, slots, no_room);
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, done);
	asm_load(code, WORD, R1, FRAME_POINTER, end);
	asm_alu(code, BPF_SUB, R1, KEPT);
	asm_jump_if(code, BPF_JLE, R1, R0, done);
	asm_alu(code, BPF_ADD, KEPT, R0);
	asm_load(code, WORD, R1, FRAME_POINTER, index);
	asm_alu_constant(code, BPF_ADD, R1, 1);
	asm_jump_if_constant(code, BPF_JLT, R1, chunks, next);
	asm_place(code, done);
	emitter->loop_cost += chunks * (code->instructions.count - start);
	slots_release(emitter, slots, sizeof(struct stack_slots));
}

void emit_stack_registers(struct emitter *emitter, uint32_t offset)
{
	const struct arch *kernel = emitter->generator->environment->kernel;
	uint32_t size = 0;

	for (size_t i = 0; i < kernel->register_count; i++)
		size = MAX(size, kernel->registers[i].pt_regs_offset + WORD);
	if (step_is_timeout(emitter->step))
		emit_copy(emitter, WORKSPACE, offset, CALL,
			  emitter_call_layout(emitter)->registers_offset, size);
	else if (emitter_in_kernel(emitter) || emitter->is_service)
		emit_user_registers(emitter, WORKSPACE, offset, 0, size);
	else
		emit_copy(emitter, WORKSPACE, offset, CONTEXT, 0, size);
}
