#include "backend/ebpf/emit_context.h"

#include "backend/ebpf/emit_dispatch.h"
#include "backend/ebpf/emit_ids.h"
#include "backend/ebpf/emit_kernel.h"
#include "backend/ebpf/emit_own_stack.h"
#include "backend/ebpf/emit_read.h"
#include "backend/ebpf/emit_rivals.h"
#include "backend/ebpf/emit_run_time.h"
#include "backend/ebpf/emit_watchpoint.h"

void emit_register(struct emitter *emitter, unsigned number, struct label failed)
{
	const struct arch_register *saved = emitter_register(emitter, number);
	enum execution_context context = emitter->context;

	if (!saved || context == IN_TIMER || context == IN_SERVICE || context == IN_TRACEPOINT) {
		emit_failure(emitter, "in a register that a probe cannot read", failed);
	} else if (context == IN_WATCHPOINT) {
		emit_watchpoint_register(emitter, saved);
	} else if (context == IN_SAMPLE) {
		emit_user_registers(emitter, FRAME_POINTER, SLOT_READ, saved->pt_regs_offset, WORD);
		asm_load(emitter->code, WORD, R0, FRAME_POINTER, SLOT_READ);
	} else if (context != IN_UPROBE && number == emitter->arch->program_counter) {
		/* A kprobe's own is past its breakpoint. */
		emit_kernel_address(emitter, emitter->hook->address, failed);
	} else if (context == IN_SESSION && number == emitter->arch->stack_pointer) {
		asm_load(emitter->code, WORD, R0, FRAME_POINTER, SLOT_RETURN_STACK);
	} else {
		asm_load(emitter->code, 8, R0, CONTEXT, saved->pt_regs_offset);
		asm_extend(emitter->code, R0, emitter->arch->address_size * 8, false);
	}
}

/* The instruction pointer less the hook's link address is the bias, in whichever process. */
void emit_address(struct emitter *emitter, uint64_t link_address, struct label failed)
{
	const struct hook *hook = emitter->hook;
	const struct step *step = emitter->step;

	if (emitter_in_kernel(emitter)) {
		emit_kernel_address(emitter, link_address, failed);
	} else if (emitter->context == IN_WATCHPOINT) {
		emit_watchpoint_bias(emitter);
		asm_pointer(emitter->code, R0, R0, (int64_t)link_address);
	} else if (step && step->call && step_is_away(step, hook)) {
		emit_require_call(emitter, failed);
		asm_load(emitter->code, 8, R0, CALL, offsetof(struct call_header, load_bias));
		asm_pointer(emitter->code, R0, R0, (int64_t)link_address);
	} else {
		emit_register(emitter, emitter->arch->program_counter, failed);
		asm_pointer(emitter->code, R0, R0, (int64_t)(link_address - hook->address));
	}
}

static void emit_comm(struct assembler *code, enum bpf_register base, int64_t offset)
{
	/* Older kernels leave what follows the name as it was. */
	asm_store_constant(code, 8, base, offset, 0);
	asm_store_constant(code, 8, base, offset + 8, 0);
	asm_pointer(code, R1, base, offset);
	asm_set(code, R2, COMM_SIZE);
	asm_call(code, BPF_FUNC_get_current_comm);
}

static void emit_comm_word(struct emitter *emitter, int64_t offset)
{
	int buffer = slots_take(emitter, COMM_SIZE);

	emit_comm(emitter->code, FRAME_POINTER, buffer);
	asm_load(emitter->code, 8, R0, FRAME_POINTER, buffer + offset);
	slots_release(emitter, buffer, COMM_SIZE);
}

/* A descriptor has the low 24 bits of its base from bit 16 up, and the rest in its last byte. */
static void emit_segment_base(struct assembler *code)
{
	asm_move(code, R1, R0);
	asm_alu_constant(code, BPF_RSH, R0, 16);
	asm_extend(code, R0, 24, false);
	asm_alu_constant(code, BPF_RSH, R1, 56);
	asm_alu_constant(code, BPF_LSH, R1, 24);
	asm_alu(code, BPF_OR, R0, R1);
}

static void emit_thread_pointer(struct emitter *emitter, struct label failed)
{
	struct bpf_environment *environment = emitter->generator->environment;
	const char *member = emitter->arch->thread_pointer_member;
	struct assembler *code = emitter->code;
	uint32_t offset;

	if (environment->in_process) {
		asm_call_own(code, HELPER_THREAD_POINTER);
		return;
	}
	if (!member || !environment->find_member(environment, "task_struct", member, &offset)) {
		emit_failure(emitter, "the kernel has no BTF to find the thread pointer with",
			     failed);
		return;
	}
	asm_call(code, BPF_FUNC_get_current_task);
	asm_pointer(code, KEPT, R0, offset);
	asm_set(code, R2, sizeof(uint64_t));
	emit_read(emitter, SPACE_KERNEL, FRAME_POINTER, SLOT_READ, failed);
	asm_load(code, 8, R0, FRAME_POINTER, SLOT_READ);
	if (emitter->arch->thread_pointer_is_segment)
		emit_segment_base(code);
}

static void emit_program_bound(struct emitter *emitter, enum expr_context context,
			       struct label failed)
{
	static const char *const members[] = { [CONTEXT_CODE_START] = "start_code",
					       [CONTEXT_CODE_END] = "end_code",
					       [CONTEXT_DATA_END] = "end_data",
					       [CONTEXT_STACK_START] = "start_stack" };
	struct assembler *code = emitter->code;

	if (!emit_of_memory(emitter, members[context])) {
		emit_failure(emitter, "the kernel has no BTF to find the program with", failed);
		return;
	}
	asm_move(code, R2, R0);
	emit_reason(emitter, "the thread is running no program");
	asm_jump_if_constant(code, BPF_JEQ, R2, 0, failed);
	asm_move(code, R0, R2);
}

void emit_context(struct emitter *emitter, enum expr_context context, struct label failed)
{
	struct assembler *code = emitter->code;

	switch (context) {
	case CONTEXT_PID:
		emit_thread_ids(emitter);
		asm_alu_constant(code, BPF_RSH, R0, 32);
		break;
	case CONTEXT_TID:
		emit_thread_ids(emitter);
		asm_extend(code, R0, 32, false);
		break;
	case CONTEXT_PARENT_PID:
		emit_parent_pid(emitter, failed);
		break;
	case CONTEXT_UID:
		asm_call(code, BPF_FUNC_get_current_uid_gid);
		asm_extend(code, R0, 32, false);
		break;
	case CONTEXT_CGROUP:
		asm_call(code, BPF_FUNC_get_current_cgroup_id);
		break;
	case CONTEXT_KERNEL_TASK:
		asm_call(code, BPF_FUNC_get_current_task);
		break;
	case CONTEXT_CPU:
		asm_call(code, BPF_FUNC_get_smp_processor_id);
		break;
	case CONTEXT_TIME:
		asm_load(code, 8, R0, FRAME_POINTER, SLOT_TIME);
		break;
	case CONTEXT_RUN_TIME:
		emit_run_time(emitter, failed);
		break;
	case CONTEXT_COMM_LOW:
	case CONTEXT_COMM_HIGH:
		emit_comm_word(emitter, context == CONTEXT_COMM_HIGH ? 8 : 0);
		break;
	case CONTEXT_THREAD_POINTER:
		emit_thread_pointer(emitter, failed);
		break;
	case CONTEXT_CODE_START:
	case CONTEXT_CODE_END:
	case CONTEXT_DATA_END:
	case CONTEXT_STACK_START:
		emit_program_bound(emitter, context, failed);
		break;
	case CONTEXT_OFF_STACK:
		emit_is_off_stack(emitter, failed);
		break;
	case CONTEXT_TASK:
		asm_load(code, WORD, R0, FRAME_POINTER, CALL_KEY(task));
		break;
	}
}

void emit_step_address(struct emitter *emitter)
{
	struct assembler *code = emitter->code;
	struct label done = asm_label(code);
	bool shows_entry;

	if (emitter->context == IN_SERVICE) {
		asm_load(code, 8, R0, CONTEXT, offsetof(struct handler_hit, address));
		return;
	}
	if (emitter->context == IN_WATCHPOINT) {
		emit_writer_address(emitter);
		return;
	}
	shows_entry = emitter->step->shows_entry && !step_is_timeout(emitter->step);
	/* As a constant it would give each hook of a wildcard a routine of its own to verify. */
	if (hook_is_kprobe(emitter->hook->kind) &&
	    (shows_entry ? emitter->step->action->address : emitter->step->address) ==
		    emitter->hook->address) {
		emit_find_hook(emitter, done);
		asm_load(code, WORD, R0, R0, offsetof(struct hook_state, address));
		asm_place(code, done);
		return;
	}
	if (shows_entry) {
		emit_address(emitter, emitter->step->action->address, done);
		asm_place(code, done);
		return;
	}
	/* The address is the step's own, not that which its hook slid to. */
	asm_set(code, R0, 0);
	if (emitter->context != IN_TRACEPOINT)
		emit_register(emitter, emitter->arch->program_counter, done);
	asm_pointer(code, R0, R0, (int64_t)(emitter->step->address - emitter->hook->address));
	asm_place(code, done);
}

void emit_identity(struct emitter *emitter, uint32_t offset)
{
	struct assembler *code = emitter->code;

	emit_thread_ids(emitter);
	asm_store(code, 8, WORKSPACE, offset, R0);
	emit_comm(code, WORKSPACE, (int64_t)(offset + offsetof(struct thread_identity, comm)));
	emit_step_address(emitter);
	asm_store(code, 8, WORKSPACE, (int64_t)(offset + offsetof(struct thread_identity, address)),
		  R0);
}

void emit_clock(struct emitter *emitter)
{
	asm_call(emitter->code, BPF_FUNC_ktime_get_ns);
	asm_store(emitter->code, 8, FRAME_POINTER, SLOT_TIME, R0);
}

void emit_require_call(struct emitter *emitter, struct label failed)
{
	emit_reason(emitter, "the call began before tracing did");
	asm_jump_if_constant(emitter->code, BPF_JEQ, CALL, 0, failed);
	emit_reason(emitter, "another call may have this frame, on a stack that is copied");
	emit_jump_if_confused(emitter->code, failed);
}

const struct layout *emitter_saved(const struct emitter *emitter, struct entry_use use)
{
	const struct step *step = emitter->step;

	for (size_t i = 0; step && step->action && step->call && i < step->call->uses.count; i++)
		if (step->call->uses.items[i].node == use.node &&
		    step->call->uses.items[i].capture == use.capture)
			return &emitter_call_layout(emitter)->saved.items[i];
	return NULL;
}

void emit_entry_value(struct emitter *emitter, const struct expr *node, struct label failed)
{
	const struct layout *saved = emitter_saved(emitter, (struct entry_use){ .node = node });

	if (!saved) {
		emit_failure(emitter, "known only at the function's entry, which cannot be found",
			     failed);
		return;
	}
	emit_require_call(emitter, failed);
	emit_cell_value(emitter->code, CALL, saved->offset, failed);
}

void emit_cell_value(struct assembler *code, enum bpf_register base, int64_t offset,
		     struct label failed)
{
	asm_load(code, WORD, R0, base, offset);
	asm_load(code, WORD, R1, base, offset + (int64_t)offsetof(struct cell, status));
	asm_jump_if_constant(code, BPF_JNE, R1, CELL_PRESENT, failed);
}
