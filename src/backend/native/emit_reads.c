/*
 * Reads of the target's memory, none of which can fault. Only the thread's own stack and the data
 * of the module that it is running are read directly, and only until a lookout sees the program
 * take some of those away. Whatever else a pointer leads to, another thread may unmap at any
 * moment, so the kernel copies that.
 */
#include <errno.h>
#include <sys/syscall.h>

#include "backend/native/runtime.h"

/* Where functions keep their arguments. */
#define TO R6
#define SIZE R7
#define FROM R8

enum {
	STACK_PAGES_AT_ONCE = 16, /* that one read may find to be the thread's stack */
};

static void emit_keep_arguments(struct assembler *code)
{
	asm_move(code, TO, R1);
	asm_move(code, SIZE, R2);
	asm_move(code, FROM, R3);
}

static void emit_kept_arguments(struct assembler *code)
{
	asm_move(code, R1, TO);
	asm_move(code, R2, SIZE);
	asm_move(code, R3, FROM);
}

/* Fills `size` bytes at `to`, from `from` or with zeros, in units that shrink. It uses R4. */
static void emit_fill(struct assembler *code, enum bpf_register to, enum bpf_register size,
		      const enum bpf_register *from)
{
	struct label done = asm_label(code);

	asm_set(code, R4, 0);
	for (unsigned unit = WORD; unit > 0; unit /= 2) {
		struct label turn = asm_label(code), smaller = asm_label(code);

		asm_jump_if_constant(code, BPF_JLT, size, unit, smaller);
		asm_place(code, turn);
		if (from) {
			asm_load(code, unit, R4, *from, 0);
			asm_alu_constant(code, BPF_ADD, *from, unit);
		}
		asm_store(code, unit, to, 0, R4);
		asm_alu_constant(code, BPF_ADD, to, unit);
		asm_alu_constant(code, BPF_SUB, size, unit);
		if (unit == WORD)
			asm_jump_if_constant(code, BPF_JGE, size, unit, turn);
		asm_jump_if_constant(code, BPF_JEQ, size, 0, done);
		asm_place(code, smaller);
	}
	asm_place(code, done);
}

void runtime_copy(const struct runtime *runtime, UNUSED uint32_t unused)
{
	emit_fill(runtime->code, R1, R2, &(enum bpf_register){ R3 });
	asm_return(runtime->code, 0);
}

void runtime_zero(const struct runtime *runtime, UNUSED uint32_t unused)
{
	emit_fill(runtime->code, R1, R2, NULL);
	asm_exit(runtime->code);
}

void runtime_read_directly(const struct runtime *runtime, UNUSED uint32_t unused)
{
	struct assembler *code = runtime->code;
	struct label done = asm_label(code);

	emit_guard_start(code);
	emit_data_load(code, R0, SETTING(direct_reads));
	asm_jump_if_constant(code, BPF_JNE, R0, 0, done);
	asm_move(code, R5, R1);
	asm_move(code, R0, R2); /* which the copy counts down to 0 */
	asm_move(code, SPARE, R3);
	emit_fill(code, R5, R0, &(enum bpf_register){ SPARE });
	emit_guard_end(code);
	asm_place(code, done);
	asm_exit(code);
}

/* Ends the function. */
static void emit_read_directly_if_allowed(struct assembler *code)
{
	struct label done = asm_label(code);

	emit_function_call(code, FUNCTION_READ_DIRECTLY, 0);
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, done);
	emit_function_call(code, FUNCTION_READ, 0);
	asm_place(code, done);
	asm_exit(code);
}

void runtime_read_own_data(const struct runtime *runtime, UNUSED uint32_t unused)
{
	emit_read_directly_if_allowed(runtime->code);
}

/* It fails, and does not wait, at a page that is under userfaultfd. */
void runtime_read_by_kernel(const struct runtime *runtime, UNUSED uint32_t unused)
{
	struct assembler *code = runtime->code;
	struct label refused = asm_label(code), failed = asm_label(code), clear = asm_label(code);
	struct label done = asm_label(code);
	const enum bpf_register vectors[] = { R1, R2, R3, R2 };

	for (size_t i = 0; i < ARRAY_LENGTH(vectors); i++)
		asm_store(code, WORD, FRAME_POINTER, HIT(arguments) + (int64_t)i * WORD,
			  vectors[i]);
	asm_jump_if_constant(code, BPF_JEQ, R2, 0, done); /* an empty string may point anywhere */
	asm_jump_if_constant(code, BPF_JLT, R3, PAGE_BYTES, failed);
	asm_move(code, R1, R4);
	asm_pointer(code, R2, FRAME_POINTER, HIT(arguments));
	asm_set(code, R3, 1);
	asm_pointer(code, R4, FRAME_POINTER, HIT(arguments[2]));
	asm_set(code, R5, 1);
	asm_set(code, SPARE, 0);
	emit_function_call(code, FUNCTION_SYSTEM_CALL, SYS_process_vm_readv);
	asm_store_constant(code, WORD, FRAME_POINTER, HIT(time), 0);
	asm_jump_if_constant(code, BPF_JEQ, R0, (uint64_t)-EFAULT, failed);
	asm_jump_if_constant(code, BPF_JSLT, R0, 0, refused);
	asm_load(code, WORD, R2, FRAME_POINTER, HIT(arguments[1]));
	asm_jump_if(code, BPF_JNE, R0, R2, failed);
	asm_place(code, done);
	asm_return(code, 0);

	asm_place(code, refused);
	asm_set(code, R0, (uint64_t)-EPERM);
	asm_jump(code, clear);
	asm_place(code, failed);
	asm_set(code, R0, (uint64_t)-EFAULT);
	asm_place(code, clear);
	asm_load(code, WORD, R1, FRAME_POINTER, HIT(arguments[0]));
	asm_load(code, WORD, R2, FRAME_POINTER, HIT(arguments[1]));
	emit_function_call(code, FUNCTION_ZERO, 0);
	asm_exit(code);
}

/* Jumps unless R2 bytes at R3 lie between R4 and R5. It overwrites R5. */
static void emit_check_within(struct assembler *code, struct label outside)
{
	asm_jump_if(code, BPF_JLT, R3, R4, outside);
	asm_jump_if(code, BPF_JGT, R3, R5, outside);
	asm_alu(code, BPF_SUB, R5, R3);
	asm_jump_if(code, BPF_JGT, R2, R5, outside);
}

/* Ends the function with a copy, if the bytes are in the pages between our frame and the hook's. */
static void emit_try_near(const struct runtime *runtime)
{
	const struct arch *arch = runtime->arch;
	struct assembler *code = runtime->code;
	struct label is_far = asm_label(code);

	asm_move(code, R4, FRAME_POINTER);
	asm_load(code, WORD, R5, FRAME_POINTER, HIT(registers));
	asm_load(code, WORD, R5, R5,
		 arch_register_by_number(arch, arch->stack_pointer)->pt_regs_offset);
	asm_alu_constant(code, BPF_ADD, R5, PAGE_BYTES - 1);
	asm_alu_constant(code, BPF_AND, R5, (uint64_t)-PAGE_BYTES);
	emit_check_within(code, is_far);
	emit_function_call(code, FUNCTION_COPY, 0);
	asm_exit(code);
	asm_place(code, is_far);
}

/* Leaves a pointer to the thread in R0, or jumps. */
static void emit_find_thread(struct assembler *code, struct label unknown)
{
	struct label found = asm_label(code);

	asm_load(code, WORD, R0, FRAME_POINTER, HIT(thread));
	asm_jump_if_constant(code, BPF_JNE, R0, 0, found);
	emit_function_call(code, FUNCTION_THREAD, 0);
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, unknown);
	asm_place(code, found);
}

void runtime_read(const struct runtime *runtime, UNUSED uint32_t unused)
{
	struct assembler *code = runtime->code;
	struct label unknown = asm_label(code);

	emit_try_near(runtime);
	emit_keep_arguments(code);
	emit_find_thread(code, unknown);
	asm_load(code, 4, R0, R0, THREAD(ids));
	asm_place(code, unknown); /* the kernel is then not asked, or refuses the id 0 */
	asm_move(code, R4, R0);
	emit_kept_arguments(code);
	emit_function_call(code, FUNCTION_READ_BY_KERNEL, 0);
	asm_exit(code);
}

/*
 * Jumps unless our frame is on the own stack of the thread at KEPT: every page from there to its
 * top is readable. A coroutine's stack is elsewhere, or beyond the guard page, and may have
 * neighbours that are freed.
 */
static void emit_check_own_stack(struct assembler *code, int32_t page_limit, struct label is_not)
{
	struct label turn = asm_label(code), was_read = asm_label(code), done = asm_label(code);

	asm_store_constant(code, WORD, FRAME_POINTER, HIT(attempts), page_limit);
	asm_place(code, turn);
	asm_load(code, WORD, R3, KEPT, THREAD(stack_low));
	asm_jump_if(code, BPF_JLE, R3, FRAME_POINTER, done);
	asm_load(code, WORD, R0, KEPT, THREAD(stack_error));
	asm_jump_if_constant(code, BPF_JNE, R0, 0, is_not);
	asm_pointer(code, R0, FRAME_POINTER, STACK_REACH);
	asm_jump_if(code, BPF_JGT, R3, R0, is_not);
	asm_load(code, WORD, R0, FRAME_POINTER, HIT(attempts));
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, is_not);
	asm_alu_constant(code, BPF_SUB, R0, 1);
	asm_store(code, WORD, FRAME_POINTER, HIT(attempts), R0);
	asm_alu_constant(code, BPF_SUB, R3, PAGE_BYTES);
	asm_pointer(code, R1, FRAME_POINTER, HIT(word));
	asm_set(code, R2, 1);
	asm_load(code, 4, R4, KEPT, THREAD(ids));
	emit_function_call(code, FUNCTION_READ_BY_KERNEL, 0);
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, was_read);
	asm_store(code, WORD, KEPT, THREAD(stack_error), R0);
	asm_jump(code, is_not);
	asm_place(code, was_read);
	asm_load(code, WORD, R0, FRAME_POINTER, HIT(arguments[2]));
	asm_store(code, WORD, KEPT, THREAD(stack_low), R0);
	asm_jump(code, turn);
	asm_place(code, done);
}

void runtime_off_stack(const struct runtime *runtime, UNUSED uint32_t unused)
{
	struct assembler *code = runtime->code;
	struct label is_unproven = asm_label(code), is_off = asm_label(code);

	asm_load(code, WORD, KEPT, FRAME_POINTER, HIT(thread));
	asm_load(code, WORD, R0, KEPT, THREAD(stack_high));
	asm_alu(code, BPF_SUB, R0, FRAME_POINTER);
	asm_jump_if_constant(code, BPF_JGE, R0, STACK_REACH, is_off);
	emit_check_own_stack(code, STACK_REACH / PAGE_BYTES, is_unproven);
	asm_return(code, 0);
	asm_place(code, is_unproven);
	asm_load(code, WORD, R0, KEPT, THREAD(stack_error));
	asm_jump_if_constant(code, BPF_JNE, R0, (uint64_t)-EPERM, is_off);
	asm_exit(code);
	asm_place(code, is_off);
	asm_return(code, 1);
}

/* For an address that should be in one of the thread's frames. */
void runtime_read_stack(const struct runtime *runtime, UNUSED uint32_t unused)
{
	struct assembler *code = runtime->code;
	struct label elsewhere = asm_label(code);

	emit_try_near(runtime);
	emit_keep_arguments(code);
	emit_find_thread(code, elsewhere);
	asm_move(code, KEPT, R0);
	emit_check_own_stack(code, STACK_PAGES_AT_ONCE, elsewhere);
	emit_kept_arguments(code);
	asm_move(code, R4, FRAME_POINTER);
	asm_load(code, WORD, R5, KEPT, THREAD(stack_high));
	emit_check_within(code, elsewhere);
	emit_read_directly_if_allowed(code);
	asm_place(code, elsewhere);
	emit_kept_arguments(code);
	emit_function_call(code, FUNCTION_READ, 0);
	asm_exit(code);
}

/*
 * It reads a page at a time, as the next may not be there. What follows the terminator is cleared,
 * since the string may be part of a key. KEPT is how far it has got.
 */
void runtime_read_string(const struct runtime *runtime, UNUSED uint32_t unused)
{
	struct assembler *code = runtime->code;
	struct label page = asm_label(code), has_size = asm_label(code), scan = asm_label(code);
	struct label ended = asm_label(code), failed = asm_label(code), clear = asm_label(code);

	emit_keep_arguments(code);
	asm_set(code, KEPT, 0);
	asm_place(code, page);
	asm_pointer(code, R2, SIZE, -1);
	asm_alu(code, BPF_SUB, R2, KEPT);
	asm_jump_if_constant(code, BPF_JSLE, R2, 0, ended);
	asm_move(code, R3, FROM);
	asm_alu(code, BPF_ADD, R3, KEPT);
	asm_move(code, R0, R3);
	asm_alu_constant(code, BPF_OR, R0, (uint64_t)-PAGE_BYTES);
	asm_negate(code, R0);
	asm_jump_if(code, BPF_JLE, R2, R0, has_size);
	asm_move(code, R2, R0);
	asm_place(code, has_size);
	asm_move(code, R1, TO);
	asm_alu(code, BPF_ADD, R1, KEPT);
	asm_move(code, R0, KEPT);
	asm_alu(code, BPF_ADD, R0, R2);
	asm_store(code, WORD, FRAME_POINTER, HIT(string_end), R0);
	emit_function_call(code, FUNCTION_READ, 0);
	asm_jump_if_constant(code, BPF_JNE, R0, 0, failed);
	asm_load(code, WORD, R2, FRAME_POINTER, HIT(string_end));
	asm_place(code, scan);
	asm_move(code, R1, TO);
	asm_alu(code, BPF_ADD, R1, KEPT);
	asm_load(code, 1, R0, R1, 0);
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, ended);
	asm_alu_constant(code, BPF_ADD, KEPT, 1);
	asm_jump_if(code, BPF_JLT, KEPT, R2, scan);
	asm_jump(code, page);

	asm_place(code, failed);
	asm_set(code, KEPT, 0);
	asm_jump(code, clear);
	asm_place(code, ended);
	asm_pointer(code, R0, KEPT, 1);
	asm_place(code, clear);
	asm_move(code, R1, TO);
	asm_alu(code, BPF_ADD, R1, KEPT);
	asm_move(code, R2, SIZE);
	asm_alu(code, BPF_SUB, R2, KEPT);
	emit_function_call(code, FUNCTION_ZERO, 0);
	asm_exit(code);
}
