#include "backend/ebpf/emit_switch.h"

#include "backend/ebpf/emit_context.h"
#include "backend/ebpf/emit_ids.h"
#include "backend/ebpf/emit_kernel.h"
#include "backend/ebpf/emit_run_time.h"
#include "backend/ebpf/emit_window.h"
#include "backend/ebpf/thread_note.h"

enum {
	PAGES_WITHOUT_TOP = 16, /* a stack whose top is unknown may lie amid a vast heap */
	/* Once the ring is half full, one site's stack is copied only this often. Nanoseconds. */
	CROWDED_INTERVAL = 2000000,
};

#define NOTE(member) (note + (int)offsetof(struct thread_note, member))
#define SWITCH(member) ((int64_t)offsetof(struct switch_note, member))
#define SITE(member) (site + (int)offsetof(struct switch_site, member))

static void emit_send(struct assembler *code, enum bpf_register base, int64_t offset)
{
	asm_map(code, R1, MAP_THREAD_NOTES);
	asm_pointer(code, R2, base, offset);
	asm_set(code, R4, BPF_RB_NO_WAKEUP);
	asm_call(code, BPF_FUNC_ringbuf_output);
}

/* Fills in all but the window, and gives the note's place on the stack. */
static int emit_note(struct emitter *emitter, bool is_switch)
{
	struct assembler *code = emitter->code;
	int note = slots_take(emitter, sizeof(struct thread_note));

	for (size_t offset = 0; offset < sizeof(struct thread_note); offset += WORD)
		asm_store_constant(code, WORD, FRAME_POINTER, note + (int64_t)offset, 0);
	emit_copy(emitter, FRAME_POINTER, NOTE(time), FRAME_POINTER, SLOT_TIME, WORD);
	emit_thread_ids(emitter);
	asm_store(code, WORD, FRAME_POINTER, NOTE(tid), R0);
	asm_store_constant(code, 4, FRAME_POINTER, NOTE(is_switch), is_switch);
	asm_call(code, BPF_FUNC_get_current_task);
	if (!emit_kernel_member(emitter, "task_struct", "sched_info.run_delay"))
		asm_set(code, R0, RUN_DELAY_UNKNOWN);
	asm_store(code, WORD, FRAME_POINTER, NOTE(run_delay), R0);
	return note;
}

static void emit_note_window(struct emitter *emitter, int note, struct label outside)
{
	struct assembler *code = emitter->code;

	if (emitter->generator->compilation->plan->window) {
		emit_find_window(emitter, outside);
		emit_copy(emitter, FRAME_POINTER, NOTE(window_start), KEPT,
			  offsetof(struct window_state, start), WORD);
		emit_copy(emitter, FRAME_POINTER, NOTE(task), KEPT,
			  offsetof(struct window_state, task), WORD);
	}
	asm_store_constant(code, 4, FRAME_POINTER, NOTE(is_kept), 1);
}

static void emit_start(struct emitter *emitter)
{
	asm_move(emitter->code, CONTEXT, R1);
	asm_store_constant(emitter->code, WORD, FRAME_POINTER, SLOT_BASE_ID, 0);
	emit_clock(emitter);
}

static void emit_send_note(struct assembler *code, int note)
{
	asm_set(code, R3, sizeof(struct thread_note));
	emit_send(code, FRAME_POINTER, note);
}

void emit_sample_filter(struct emitter *emitter)
{
	const struct window *window = emitter->generator->compilation->plan->window;
	bool has_notes = emitter->generator->environment->thread_notes_size;
	struct assembler *code = emitter->code;
	struct label drop = asm_label(code);
	int note = 0;

	emit_start(emitter);
	if (has_notes) {
		note = emit_note(emitter, false);
		emit_note_window(emitter, note, drop);
	} else {
		emit_find_window(emitter, drop);
	}
	if (window) {
		asm_load(code, WORD, R0, FRAME_POINTER, SLOT_TIME);
		asm_load(code, WORD, R1, KEPT, offsetof(struct window_state, start));
		asm_alu(code, BPF_SUB, R0, R1);
		asm_jump_if_constant(code, BPF_JLT, R0, window->after, drop);
	}
	if (has_notes)
		emit_send_note(code, note);
	asm_return(code, 1);
	asm_place(code, drop);
	if (has_notes)
		emit_send_note(code, note);
	if (window)
		emit_count(emitter, window->filter_id, COUNTER_FILTERED);
	asm_return(code, 0);
}

static int64_t register_place(const struct emitter *emitter, unsigned number)
{
	return SWITCH(registers) + emitter_register(emitter, number)->pt_regs_offset;
}

/*
 * A thread that switches faster than its stacks can be read must not take the room of the rare,
 * long waits. The last quarter of the ring is kept for notes without stacks.
 */
static void emit_check_room(struct emitter *emitter, struct label no_room)
{
	uint32_t size = emitter->generator->environment->thread_notes_size;
	struct assembler *code = emitter->code;
	struct label has_room = asm_label(code), is_due = asm_label(code);
	int site = slots_take(emitter, sizeof(struct switch_site));

	asm_map(code, R1, MAP_THREAD_NOTES);
	asm_set(code, R2, BPF_RB_AVAIL_DATA);
	asm_call(code, BPF_FUNC_ringbuf_query);
	asm_jump_if_constant(code, BPF_JLT, R0, size / 2, has_room);
	asm_jump_if_constant(code, BPF_JGT, R0, size - size / 4, no_room);
	asm_call(code, BPF_FUNC_get_current_pid_tgid);
	asm_store(code, WORD, FRAME_POINTER, SITE(thread), R0);
	emit_copy(emitter, FRAME_POINTER, SITE(stack_pointer), WORKSPACE,
		  register_place(emitter, emitter->arch->stack_pointer), WORD);
	emit_copy(emitter, FRAME_POINTER, SITE(address), WORKSPACE, SWITCH(address), WORD);
	emit_map_call(emitter, BPF_FUNC_map_lookup_elem, MAP_SWITCH_SITES, FRAME_POINTER, site);
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, is_due);
	/* The fuller the ring, the longer the pause: eight times with each sixteenth. */
	asm_load(code, WORD, KEPT, R0, 0);
	asm_map(code, R1, MAP_THREAD_NOTES);
	asm_set(code, R2, BPF_RB_AVAIL_DATA);
	asm_call(code, BPF_FUNC_ringbuf_query);
	asm_alu_constant(code, BPF_DIV, R0, size / 16);
	asm_alu_constant(code, BPF_AND, R0, 7);
	asm_alu_constant(code, BPF_MUL, R0, 3);
	asm_load(code, WORD, R1, FRAME_POINTER, SLOT_TIME);
	asm_alu(code, BPF_SUB, R1, KEPT);
	asm_alu(code, BPF_RSH, R1, R0);
	asm_jump_if_constant(code, BPF_JLT, R1, CROWDED_INTERVAL, no_room);
	asm_place(code, is_due);
	asm_pointer(code, R3, FRAME_POINTER, SLOT_TIME);
	asm_set(code, R4, BPF_ANY);
	emit_map_call(emitter, BPF_FUNC_map_update_elem, MAP_SWITCH_SITES, FRAME_POINTER, site);
	asm_place(code, has_room);
	slots_release(emitter, site, sizeof(struct switch_site));
}

/* Goes to `is_top` if the address in R0 is a little above the stack pointer; R0 is then how far. */
static void emit_try_top(struct emitter *emitter, struct label is_top)
{
	asm_load(emitter->code, WORD, R1, WORKSPACE,
		 register_place(emitter, emitter->arch->stack_pointer));
	asm_alu(emitter->code, BPF_SUB, R0, R1);
	asm_jump_if_constant(emitter->code, BPF_JLT, R0, SWITCH_NOTE_LIMIT, is_top);
}

/*
 * Leaves in R0 how deep the stack is, or 0 if that is not known. The main thread's begins where the
 * kernel put it, and the C library puts another thread's descriptor right above its stack.
 */
static void emit_stack_depth(struct emitter *emitter)
{
	struct assembler *code = emitter->code;
	struct label done = asm_label(code), unknown = asm_label(code);

	if (emit_of_memory(emitter, "start_stack"))
		emit_try_top(emitter, done);
	emit_context(emitter, CONTEXT_THREAD_POINTER, unknown);
	emit_try_top(emitter, done);
	asm_place(code, unknown);
	asm_set(code, R0, 0);
	asm_place(code, done);
}

/* Reads the R2 bytes at KEPT to where CALL points, and moves both on. R0 is 0 if it could. */
static void emit_piece(struct assembler *code)
{
	asm_store(code, WORD, FRAME_POINTER, SLOT_READ, R2);
	asm_move(code, R1, CALL);
	asm_alu(code, BPF_ADD, CALL, R2);
	asm_move(code, R3, KEPT);
	asm_alu(code, BPF_ADD, KEPT, R2);
	asm_call(code, BPF_FUNC_probe_read_user);
}

/* A buffer that a thread waits to have filled may never have been touched, and leaves a hole. */
static void emit_copy_stack(struct emitter *emitter)
{
	uint32_t limit = emitter->generator->environment->stack_limit / STACK_CHUNK_SIZE + 1;
	struct assembler *code = emitter->code;
	struct label next = asm_label(code), was_read = asm_label(code), done = asm_label(code);
	struct label has_top = asm_label(code), goes_on = asm_label(code);
	int depth = slots_take(emitter, WORD), index = slots_take(emitter, WORD);

	emit_stack_depth(emitter);
	asm_store(code, WORD, FRAME_POINTER, depth, R0);
	asm_store_constant(code, WORD, WORKSPACE, SWITCH(holes), 0);
	asm_store_constant(code, WORD, WORKSPACE, SWITCH(stack_size), 0);
	asm_load(code, WORD, KEPT, WORKSPACE,
		 register_place(emitter, emitter->arch->stack_pointer));
	asm_pointer(code, CALL, WORKSPACE, SWITCH(stack));
	asm_move(code, R2, KEPT);
	asm_alu_constant(code, BPF_XOR, R2, UINT64_MAX);
	asm_alu_constant(code, BPF_AND, R2, STACK_CHUNK_SIZE - 1);
	asm_alu_constant(code, BPF_ADD, R2, 1);
	asm_set(code, R1, 0);

	asm_place(code, next);
	asm_store(code, WORD, FRAME_POINTER, index, R1);
	emit_piece(code);
	asm_load(code, WORD, R1, FRAME_POINTER, index);
	asm_load(code, WORD, R3, FRAME_POINTER, depth);
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, was_read);
	asm_jump_if_constant(code, BPF_JEQ, R3, 0, done);
	asm_set(code, R0, 1);
	asm_alu(code, BPF_LSH, R0, R1);
	asm_load(code, WORD, R2, WORKSPACE, SWITCH(holes));
	asm_alu(code, BPF_OR, R0, R2);
	asm_store(code, WORD, WORKSPACE, SWITCH(holes), R0);
	asm_place(code, was_read);
	asm_load(code, WORD, R0, WORKSPACE, SWITCH(stack_size));
	asm_load(code, WORD, R2, FRAME_POINTER, SLOT_READ);
	asm_alu(code, BPF_ADD, R0, R2);
	asm_store(code, WORD, WORKSPACE, SWITCH(stack_size), R0);
	asm_alu_constant(code, BPF_ADD, R1, 1);
	asm_jump_if_constant(code, BPF_JNE, R3, 0, has_top);
	asm_jump_if_constant(code, BPF_JGT, R1, PAGES_WITHOUT_TOP, done);
	asm_jump(code, goes_on);
	asm_place(code, has_top);
	asm_jump_if(code, BPF_JGE, R0, R3, done);
	asm_place(code, goes_on);
	asm_set(code, R2, STACK_CHUNK_SIZE);
	asm_jump_if_constant(code, BPF_JLT, R1, MIN(limit, SWITCH_PAGE_LIMIT), next);
	asm_place(code, done);
}

static void emit_copy_thread(struct emitter *emitter)
{
	struct assembler *code = emitter->code;

	asm_move(code, R1, CONTEXT);
	asm_pointer(code, R2, WORKSPACE, SWITCH(chain.frames));
	asm_set(code, R3, (uint64_t)KERNEL_CHAIN_LIMIT * WORD);
	asm_set(code, R4, 0);
	asm_call(code, BPF_FUNC_get_stack);
	asm_store(code, WORD, WORKSPACE, SWITCH(chain.size), R0);
	emit_copy_stack(emitter);
}

/* It runs inside the scheduler, with interrupts off, so each CPU can have one place to build in. */
void emit_switch_probe(struct emitter *emitter)
{
	struct assembler *code = emitter->code;
	struct label outside = asm_label(code), no_stack = asm_label(code);
	struct label is_idle = asm_label(code);
	int note;

	emit_start(emitter);
	note = emit_note(emitter, true);
	asm_load(code, WORD, R0, FRAME_POINTER, NOTE(tid));
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, is_idle);
	emit_note_window(emitter, note, outside);
	asm_call(code, BPF_FUNC_get_smp_processor_id);
	asm_store(code, 4, FRAME_POINTER, SLOT_READ, R0);
	emit_map_call(emitter, BPF_FUNC_map_lookup_elem, MAP_SWITCHES, FRAME_POINTER, SLOT_READ);
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, outside);
	asm_move(code, WORKSPACE, R0);
	emit_copy(emitter, WORKSPACE, 0, FRAME_POINTER, note, sizeof(struct thread_note));
	emit_user_registers(emitter, WORKSPACE, SWITCH(registers), 0,
			    saved_registers_size(emitter->arch));
	emit_copy(emitter, WORKSPACE, SWITCH(address), WORKSPACE,
		  register_place(emitter, emitter->arch->program_counter), WORD);
	emit_check_room(emitter, no_stack);
	emit_copy_thread(emitter);
	asm_load(code, WORD, R3, WORKSPACE, SWITCH(stack_size));
	asm_jump_if_constant(code, BPF_JGT, R3, SWITCH_NOTE_LIMIT - sizeof(struct switch_note),
			     no_stack);
	asm_alu_constant(code, BPF_ADD, R3, sizeof(struct switch_note));
	emit_send(code, WORKSPACE, 0);
	asm_jump_if_constant(code, BPF_JNE, R0, 0, no_stack);
	asm_return(code, 0);

	asm_place(code, no_stack);
	asm_set(code, R3, SWITCH(holes));
	emit_send(code, WORKSPACE, 0);
	asm_return(code, 0);
	asm_place(code, outside);
	emit_send_note(code, note);
	asm_place(code, is_idle);
	asm_return(code, 0);
}
