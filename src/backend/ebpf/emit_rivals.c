#include "backend/ebpf/emit_rivals.h"

#include "backend/ebpf/emit_ids.h"
#include "backend/ebpf/emit_run_time.h"
#include "backend/ebpf/emit_steps.h"
#include "backend/ebpf/emit_tree.h"

#define HEADER(member) ((int64_t)offsetof(struct call_header, member))
#define MARK_OF(key) ((key) + (int)offsetof(struct call_key, task))

enum {
	FRAMES_MAY_BE_SHARED = STACKS_ARE_COPIED | CALLS_WERE_SHELVED,
	NONE_IS_LEFT = STACKS_ARE_COPIED | CALLS_ALL_RETURN, /* as far as can be told */
};

static void emit_jump_unless_habit(struct assembler *code, unsigned habits, struct label target)
{
	asm_map_value(code, R1, MAP_CONTROL, offsetof(struct control, stack_habits));
	asm_load(code, WORD, R1, R1, 0);
	asm_alu_constant(code, BPF_AND, R1, habits);
	asm_jump_if_constant(code, BPF_JEQ, R1, 0, target);
}

static void emit_add_habit(struct assembler *code, enum stack_habit habit)
{
	asm_map_value(code, R1, MAP_CONTROL, 0);
	asm_set(code, R2, habit);
	asm_atomic(code, BPF_OR, R1, offsetof(struct control, stack_habits), R2);
}

static void emit_jump_if_habit_or_off_thread(struct emitter *emitter, unsigned habits,
					     struct label target)
{
	struct assembler *code = emitter->code;
	struct label no_habit = asm_label(code), on_thread = asm_label(code);

	emit_jump_unless_habit(code, habits, no_habit);
	asm_jump(code, target);
	asm_place(code, no_habit);
	if (emitter->step->is_off_thread) {
		emit_jump_unless(emitter, emitter->step->is_off_thread, on_thread, target);
		asm_jump(code, target);
	}
	asm_place(code, on_thread);
}

/* With jumps, the loader waits until the habits are up to date. */
static void emit_jump_if_unexamined(struct emitter *emitter, struct label target)
{
	struct assembler *code = emitter->code;
	struct label done = asm_label(code);

	if (emitter->generator->environment->in_process || emitter_in_kernel(emitter))
		return;
	emit_jump_unless_habit(code, COPIER_MAY_LOAD, done);
	if (emit_of_memory(emitter, "exec_vm")) {
		asm_move(code, R2, R0);
		asm_alu_constant(code, BPF_AND, R2, EXAMINED_SIZE_COUNT - 1);
		asm_alu_constant(code, BPF_MUL, R2, WORD);
		asm_map_value(code, R1, MAP_CONTROL, offsetof(struct control, examined_sizes));
		asm_alu(code, BPF_ADD, R1, R2);
		asm_load(code, WORD, R1, R1, 0);
		asm_jump_if(code, BPF_JEQ, R0, R1, done);
		emit_thread_ids(emitter);
		asm_alu_constant(code, BPF_RSH, R0, 32);
		asm_map_value(code, R1, MAP_CONTROL, offsetof(struct control, unexamined_pid));
		asm_store(code, WORD, R1, 0, R0);
		asm_jump(code, target);
	}
	asm_place(code, done);
}

/* Sets KEPT to 0 if a call that has not returned from this frame must have been left, else to 1. */
static void emit_may_live(struct emitter *emitter)
{
	struct assembler *code = emitter->code;
	struct label may_live = asm_label(code), done = asm_label(code);

	emit_jump_if_habit_or_off_thread(emitter, NONE_IS_LEFT, may_live);
	emit_jump_if_unexamined(emitter, may_live);
	asm_set(code, KEPT, 0);
	asm_jump(code, done);
	asm_place(code, may_live);
	asm_set(code, KEPT, 1);
	asm_place(code, done);
}

static void emit_on_shelf(struct emitter *emitter, enum bpf_func_id helper, int key)
{
	emit_map_call(emitter, helper, MAP_SHELF, FRAME_POINTER, key);
}

/* Makes a key for the shelf, of the call's key and the mark in R0. */
static void emit_shelf_key(struct emitter *emitter, int key)
{
	asm_store(emitter->code, WORD, FRAME_POINTER, MARK_OF(key), R0);
	emit_copy(emitter, FRAME_POINTER, key, FRAME_POINTER, SLOT_CALL_KEY,
		  offsetof(struct call_key, task));
}

static int emit_own_shelf_key(struct emitter *emitter)
{
	struct assembler *code = emitter->code;
	struct label unknown = asm_label(code), done = asm_label(code);
	int key = slots_take(emitter, sizeof(struct call_key));

	emit_tree(emitter, emitter->step->mark, unknown);
	asm_jump(code, done);
	asm_place(code, unknown);
	asm_set(code, R0, 0);
	asm_place(code, done);
	emit_shelf_key(emitter, key);
	return key;
}

/* Of CALL, which may be NULL. One entry stands for all twins, as it is of no use to any. */
static void emit_shelve(struct emitter *emitter)
{
	struct assembler *code = emitter->code;
	struct label is_alone = asm_label(code), done = asm_label(code);
	int key = slots_take(emitter, sizeof(struct call_key));

	asm_jump_if_constant(code, BPF_JEQ, CALL, 0, done);
	emit_add_habit(code, CALLS_WERE_SHELVED);
	asm_load(code, WORD, R0, CALL, HEADER(mark));
	emit_shelf_key(emitter, key);
	emit_on_shelf(emitter, BPF_FUNC_map_lookup_elem, key);
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, is_alone);
	asm_load(code, 4, R1, R0, HEADER(twin_count));
	asm_alu_constant(code, BPF_ADD, R1, 1);
	asm_store(code, 4, R0, HEADER(twin_count), R1);
	asm_store_constant(code, 2, R0, HEADER(is_confused), 1);
	asm_load(code, 2, R1, CALL, HEADER(may_live));
	asm_load(code, 2, R2, R0, HEADER(may_live));
	asm_alu(code, BPF_OR, R1, R2);
	asm_store(code, 2, R0, HEADER(may_live), R1);
	asm_jump(code, done);
	asm_place(code, is_alone);
	asm_store_constant(code, 4, CALL, HEADER(twin_count), 0);
	asm_move(code, R3, CALL);
	asm_set(code, R4, BPF_ANY);
	emit_on_shelf(emitter, BPF_FUNC_map_update_elem, key);
	asm_place(code, done);
	slots_release(emitter, key, sizeof(struct call_key));
}

int emit_make_way(struct emitter *emitter)
{
	struct assembler *code = emitter->code;
	struct label has_rival = asm_label(code), shelved = asm_label(code), done = asm_label(code);
	int key;

	if (!emitter->step->mark)
		return 0;
	key = emit_own_shelf_key(emitter);
	emit_on_call(emitter, BPF_FUNC_map_lookup_elem);
	asm_move(code, CALL, R0);
	asm_jump_if_constant(code, BPF_JNE, CALL, 0, has_rival);
	emit_jump_unless_habit(code, CALLS_WERE_SHELVED, done);
	emit_on_shelf(emitter, BPF_FUNC_map_lookup_elem, key);
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, done);
	asm_place(code, has_rival);
	emit_may_live(emitter);
	asm_jump_if_constant(code, BPF_JEQ, CALL, 0, shelved);
	asm_store(code, 2, CALL, HEADER(may_live), KEPT);
	emit_shelve(emitter);
	asm_place(code, shelved);
	asm_jump_if_constant(code, BPF_JNE, KEPT, 0, done);
	emit_on_shelf(emitter, BPF_FUNC_map_delete_elem, key);
	asm_place(code, done);
	return key;
}

void emit_save_mark(struct emitter *emitter, int key)
{
	if (key)
		emit_copy(emitter, WORKSPACE, HEADER(mark), FRAME_POINTER, MARK_OF(key), WORD);
}

void emit_forget_twins(struct emitter *emitter, int key)
{
	if (!key)
		return;
	emit_on_shelf(emitter, BPF_FUNC_map_delete_elem, key);
	slots_release(emitter, key, sizeof(struct call_key));
}

/* Puts CALL on the shelf, and the call that is there under the key in its place. */
static void emit_swap(struct emitter *emitter, int key, struct label not_found)
{
	struct assembler *code = emitter->code;
	struct label is_last = asm_label(code), taken = asm_label(code);

	emit_shelve(emitter);
	asm_set(code, CALL, 0);
	emit_on_shelf(emitter, BPF_FUNC_map_lookup_elem, key);
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, not_found);
	asm_move(code, KEPT, R0);
	asm_move(code, R3, R0);
	asm_set(code, R4, BPF_ANY);
	emit_on_call(emitter, BPF_FUNC_map_update_elem);
	asm_jump_if_constant(code, BPF_JNE, R0, 0, not_found);
	asm_load(code, 4, R1, KEPT, HEADER(twin_count));
	asm_jump_if_constant(code, BPF_JEQ, R1, 0, is_last);
	asm_alu_constant(code, BPF_SUB, R1, 1);
	asm_store(code, 4, KEPT, HEADER(twin_count), R1);
	asm_jump(code, taken);
	asm_place(code, is_last);
	emit_on_shelf(emitter, BPF_FUNC_map_delete_elem, key);
	asm_place(code, taken);
	emit_on_call(emitter, BPF_FUNC_map_lookup_elem);
	asm_move(code, CALL, R0);
}

void emit_choose_rival(struct emitter *emitter)
{
	struct assembler *code = emitter->code;
	struct label unshelved = asm_label(code), has_proof = asm_label(code);
	struct label has_rival = asm_label(code), swap = asm_label(code), done = asm_label(code);
	int key;

	if (!emitter->step->mark)
		return;
	emit_jump_unless_habit(code, FRAMES_MAY_BE_SHARED, done);
	key = emit_own_shelf_key(emitter);
	emit_on_shelf(emitter, BPF_FUNC_map_lookup_elem, key);
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, unshelved);
	asm_jump_if_constant(code, BPF_JNE, CALL, 0, has_rival);
	/* The end of a tail call is an exit for that function's other callers too. */
	if (emitter->step->depth) {
		asm_load(code, 2, R0, R0, HEADER(may_live));
		asm_jump_if_constant(code, BPF_JNE, R0, 0, swap);
		emit_jump_unless_habit(code, NONE_IS_LEFT, done);
		asm_jump(code, swap);
	} else {
		asm_jump(code, has_proof);
	}
	asm_place(code, has_rival);
	asm_load(code, WORD, R0, CALL, HEADER(mark));
	asm_load(code, WORD, R1, FRAME_POINTER, MARK_OF(key));
	asm_jump_if(code, BPF_JEQ, R0, R1, swap);
	asm_place(code, has_proof);
	emit_add_habit(code, STACKS_ARE_COPIED);
	asm_place(code, swap);
	emit_swap(emitter, key, done);
	asm_jump(code, done);

	/*
	 * Elsewhere, a mark that has changed only means that the code has a convention of its own.
	 */
	asm_place(code, unshelved);
	emit_jump_unless_habit(code, STACKS_ARE_COPIED, done);
	asm_jump_if_constant(code, BPF_JEQ, CALL, 0, done);
	asm_load(code, WORD, R0, CALL, HEADER(mark));
	asm_load(code, WORD, R1, FRAME_POINTER, MARK_OF(key));
	asm_jump_if(code, BPF_JEQ, R0, R1, done);
	asm_set(code, CALL, 0);
	asm_place(code, done);
	slots_release(emitter, key, sizeof(struct call_key));
}

void emit_jump_if_no_call(struct emitter *emitter, struct label target)
{
	struct label found = asm_label(emitter->code);

	emit_call_key(emitter, target);
	emit_on_call(emitter, BPF_FUNC_map_lookup_elem);
	asm_jump_if_constant(emitter->code, BPF_JNE, R0, 0, found);
	emit_jump_unless_habit(emitter->code, FRAMES_MAY_BE_SHARED, target);
	asm_place(emitter->code, found);
}

void emit_doubt_entry_values(struct emitter *emitter)
{
	struct assembler *code = emitter->code;
	struct label may_be_shared = asm_label(code), done = asm_label(code);

	if (emitter->step->call->kind != CALL_BARE || emitter->hook->task ||
	    emitter_in_kernel(emitter))
		return;
	emit_jump_if_habit_or_off_thread(emitter, STACKS_ARE_COPIED, may_be_shared);
	asm_jump(code, done);
	asm_place(code, may_be_shared);
	asm_store_constant(code, 2, CALL, HEADER(is_confused), 1);
	asm_place(code, done);
}

void emit_jump_if_confused(struct assembler *code, struct label target)
{
	asm_load(code, 2, R2, CALL, HEADER(is_confused));
	asm_jump_if_constant(code, BPF_JNE, R2, 0, target);
}
