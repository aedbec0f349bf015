/*
 * Who the running thread is. Asking the kernel costs ten hits, so the answer is kept under the
 * thread pointer for one epoch. The C library's own copy of the id shows at once when another
 * thread has that pointer, and the lookouts announce the rest: new names, vfork children and
 * filters.
 */
#include <errno.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "backend/native/runtime.h"

/* The registers of runtime_ask_thread(). */
#define ENTRY R6
#define TID R7
#define POINTER R8
#define EPOCH R9

void emit_epoch(const struct runtime *runtime, enum bpf_register to)
{
	emit_data_load(runtime->code, to, HEADER(runtime, epoch));
	asm_alu_constant(runtime->code, BPF_OR, to, 1);
}

/* Loads into R3 the C library's copy of the id. The kernel has once read it at that pointer. */
static void emit_copy_of_tid(struct assembler *code, enum bpf_register entry,
			     enum bpf_register pointer)
{
	asm_load(code, WORD, R3, entry, THREAD(tid_offset));
	asm_alu(code, BPF_ADD, R3, pointer);
	asm_load(code, 4, R3, R3, 0);
}

/* Of the entry at R1, which has just been claimed. */
static void emit_list_thread(const struct runtime *runtime)
{
	struct assembler *code = runtime->code;

	emit_data_address(code, R3, PROCESS(runtime, thread_count));
	asm_set(code, R0, 1);
	asm_atomic(code, BPF_ADD | BPF_FETCH, R3, 0, R0);
	asm_alu_constant(code, BPF_MUL, R0, WORD);
	emit_data_address(code, R3, PROCESS(runtime, listed_threads));
	asm_alu(code, BPF_ADD, R3, R0);
	asm_store(code, WORD, R3, 0, R1);
}

void runtime_thread(const struct runtime *runtime, UNUSED uint32_t unused)
{
	struct assembler *code = runtime->code;
	struct label probe = asm_label(code), is_taken = asm_label(code), next = asm_label(code);
	struct label no_entry = asm_label(code), ask = asm_label(code);

	emit_special(code, CODER_THREAD_POINTER, 0);
	asm_move(code, R2, R0);
	asm_jump_if_constant(code, BPF_JEQ, R2, 0, no_entry);
	asm_alu_constant(code, BPF_MUL, R0, NATIVE_MULTIPLIER);
	asm_alu_constant(code, BPF_RSH, R0, 64 - THREAD_BITS);
	asm_alu_constant(code, BPF_MUL, R0, sizeof(struct native_thread));
	emit_data_address(code, R1, PROCESS(runtime, threads));
	asm_alu(code, BPF_ADD, R1, R0);
	asm_pointer(code, R4, R1, THREAD_PROBES * sizeof(struct native_thread));
	asm_place(code, probe);
	asm_load(code, WORD, R0, R1, THREAD(pointer));
	asm_jump_if(code, BPF_JNE, R0, R2, next);
	emit_epoch(runtime, R0);
	asm_load(code, WORD, R3, R1, THREAD(epoch));
	asm_jump_if(code, BPF_JNE, R0, R3, ask);
	emit_copy_of_tid(code, R1, R2);
	asm_load(code, 4, R0, R1, THREAD(ids));
	asm_jump_if(code, BPF_JNE, R0, R3, ask);
	asm_store(code, WORD, FRAME_POINTER, HIT(thread), R1);
	asm_move(code, R0, R1);
	asm_exit(code);

	asm_place(code, next);
	asm_jump_if_constant(code, BPF_JNE, R0, 0, is_taken);
	asm_atomic(code, BPF_CMPXCHG, R1, THREAD(pointer), R2);
	asm_jump_if_constant(code, BPF_JNE, R0, 0, probe);
	emit_list_thread(runtime);
	asm_jump(code, probe);
	asm_place(code, is_taken);
	asm_alu_constant(code, BPF_ADD, R1, sizeof(struct native_thread));
	asm_jump_if(code, BPF_JLT, R1, R4, probe);
	asm_place(code, no_entry);
	asm_set(code, R1, 0);
	asm_place(code, ask);
	emit_function_call(code, FUNCTION_ASK_THREAD, 0);
	asm_store(code, WORD, FRAME_POINTER, HIT(thread), R0);
	asm_exit(code);
}

static void emit_search_for_tid(const struct runtime *runtime, struct label found,
				struct label not_found)
{
	struct assembler *code = runtime->code;

	asm_load(code, WORD, R0, ENTRY, THREAD(searched_tid));
	asm_jump_if(code, BPF_JEQ, R0, TID, not_found);
	for (const int32_t *offset = runtime->layout->coder->tid_offsets; *offset; offset++) {
		struct label next = asm_label(code);

		asm_pointer(code, R1, FRAME_POINTER, HIT(word));
		asm_set(code, R2, 4);
		asm_pointer(code, R3, POINTER, *offset);
		asm_move(code, R4, TID);
		emit_function_call(code, FUNCTION_READ_BY_KERNEL, 0);
		asm_load(code, 4, R0, FRAME_POINTER, HIT(word));
		asm_jump_if(code, BPF_JNE, R0, TID, next);
		asm_store_constant(code, WORD, ENTRY, THREAD(tid_offset), *offset);
		asm_jump(code, found);
		asm_place(code, next);
	}
	asm_store(code, WORD, ENTRY, THREAD(searched_tid), TID);
	asm_jump(code, not_found);
}

/* A child in a pid namespace of its own cannot see dwarftap, and its ids mean nothing to that. */
static void emit_require_our_namespace(const struct runtime *runtime, struct label is_other)
{
	struct assembler *code = runtime->code;

	emit_data_address(code, R0, HEADER(runtime, owner));
	asm_load(code, 4, R1, R0, 0);
	emit_data_address(code, R0, HEADER(runtime, alive));
	asm_load(code, 4, R2, R0, 0);
	asm_set(code, R3, 0);
	emit_function_call(code, FUNCTION_SYSTEM_CALL, SYS_tgkill);
	asm_jump_if_constant(code, BPF_JEQ, R0, (uint64_t)-ESRCH, is_other);
}

/* Leaves the process's id in R0. A filter may have come since the last system call. */
static void emit_learn_ids(const struct runtime *runtime, struct label barred)
{
	struct assembler *code = runtime->code;

	if (runtime->options->follows_children)
		emit_require_our_namespace(runtime, barred);
	emit_function_call(code, FUNCTION_SYSTEM_CALL, SYS_getpid);
	asm_jump_if_constant(code, BPF_JSLE, R0, 0, barred);
	asm_move(code, R1, R0);
	asm_alu_constant(code, BPF_LSH, R1, 32);
	asm_alu(code, BPF_OR, R1, TID);
	asm_store(code, WORD, ENTRY, THREAD(ids), R1);
}

static void emit_learn_name(struct assembler *code, struct label barred)
{
	asm_set(code, R1, PR_GET_NAME);
	asm_pointer(code, R2, ENTRY, THREAD(comm));
	emit_function_call(code, FUNCTION_SYSTEM_CALL, SYS_prctl);
	asm_jump_if_constant(code, BPF_JNE, R0, 0, barred);
}

/* The C library puts the descriptor of each thread but the first right above its stack. */
static void emit_start_thread(const struct runtime *runtime, struct label barred)
{
	struct assembler *code = runtime->code;
	struct label has_top = asm_label(code);

	emit_learn_ids(runtime, barred);
	asm_move(code, R1, POINTER);
	asm_jump_if(code, BPF_JNE, R0, TID, has_top);
	emit_data_load(code, R1, SETTING(stack_top));
	asm_place(code, has_top);
	asm_move(code, R2, R1);
	asm_alu_constant(code, BPF_AND, R2, (uint64_t)-PAGE_BYTES);
	asm_store(code, WORD, ENTRY, THREAD(stack_low), R2);
	asm_store_constant(code, WORD, ENTRY, THREAD(stack_error), 0);
	asm_store(code, WORD, ENTRY, THREAD(stack_high), R1);
}

/* Jumps if the entry is in doubt, which is then a little less. */
static void emit_spend_doubt(struct assembler *code, struct label is_in_doubt)
{
	struct label is_sure = asm_label(code);

	asm_load(code, WORD, R0, ENTRY, THREAD(doubts));
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, is_sure);
	asm_alu_constant(code, BPF_SUB, R0, 1);
	asm_store(code, WORD, ENTRY, THREAD(doubts), R0);
	asm_jump(code, is_in_doubt);
	asm_place(code, is_sure);
}

/* Under a filter, what was learnt before it still serves for the same thread. */
static void emit_do_without_kernel(struct assembler *code, struct label trusted)
{
	struct label unknown = asm_label(code);

	asm_jump_if_constant(code, BPF_JEQ, ENTRY, 0, unknown);
	asm_load(code, WORD, R0, ENTRY, THREAD(tid_offset));
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, unknown);
	emit_spend_doubt(code, unknown);
	emit_copy_of_tid(code, ENTRY, POINTER);
	asm_load(code, 4, R0, ENTRY, THREAD(ids));
	asm_jump_if(code, BPF_JEQ, R0, R3, trusted);
	asm_place(code, unknown);
	asm_return(code, 0);
}

/* R1 is the entry of the thread pointer in R2, or 0. */
void runtime_ask_thread(const struct runtime *runtime, UNUSED uint32_t unused)
{
	struct assembler *code = runtime->code;
	struct label confined = asm_label(code), stranger = asm_label(code);
	struct label search = asm_label(code), is_owner = asm_label(code);
	struct label is_same = asm_label(code), trusted = asm_label(code), done = asm_label(code);

	asm_move(code, ENTRY, R1);
	asm_move(code, POINTER, R2);
	emit_epoch(runtime, EPOCH);
	emit_function_call(code, FUNCTION_SYSTEM_CALL, SYS_gettid);
	asm_jump_if_constant(code, BPF_JSLE, R0, 0, confined);
	asm_move(code, TID, R0);
	asm_jump_if_constant(code, BPF_JEQ, ENTRY, 0, stranger);
	asm_load(code, WORD, R0, ENTRY, THREAD(tid_offset));
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, search);
	emit_copy_of_tid(code, ENTRY, POINTER);
	asm_jump_if(code, BPF_JEQ, R3, TID, is_owner);
	asm_jump(code, stranger);
	asm_place(code, search);
	emit_search_for_tid(runtime, is_owner, stranger);

	asm_place(code, is_owner);
	asm_store_constant(code, WORD, ENTRY, THREAD(epoch), 0);
	emit_learn_name(code, confined);
	asm_load(code, 4, R0, ENTRY, THREAD(ids));
	asm_jump_if(code, BPF_JEQ, R0, TID, is_same);
	asm_store_constant(code, WORD, ENTRY, THREAD(stack_high), 0);
	emit_start_thread(runtime, confined);
	asm_place(code, is_same);
	emit_spend_doubt(code, done);
	emit_data_load(code, R0, PROCESS(runtime, rename_epoch));
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, trusted);
	asm_alu_constant(code, BPF_ADD, R0, EPOCH_STEP);
	asm_jump_if(code, BPF_JLE, EPOCH, R0, done);
	asm_jump(code, trusted);

	asm_place(code, confined);
	emit_do_without_kernel(code, trusted);
	asm_place(code, trusted);
	asm_store(code, WORD, ENTRY, THREAD(epoch), EPOCH);
	asm_jump(code, done);

	asm_place(code, stranger);
	asm_pointer(code, ENTRY, FRAME_POINTER, HIT(stranger));
	asm_move(code, R1, ENTRY);
	asm_set(code, R2, sizeof(struct native_thread));
	emit_function_call(code, FUNCTION_ZERO, 0);
	emit_learn_ids(runtime, confined);
	emit_learn_name(code, confined);
	asm_place(code, done);
	asm_move(code, R0, ENTRY);
	asm_exit(code);
}

void runtime_comm(const struct runtime *runtime, UNUSED uint32_t unused)
{
	struct assembler *code = runtime->code;

	asm_load(code, WORD, R2, FRAME_POINTER, HIT(thread));
	for (int64_t offset = 0; offset < COMM_SIZE; offset += WORD) {
		asm_load(code, WORD, R0, R2, THREAD(comm) + offset);
		asm_store(code, WORD, R1, offset, R0);
	}
	asm_return(code, 0);
}
