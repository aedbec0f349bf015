#include "backend/ebpf/emit_run_time.h"

enum {
	TRIES = 3
};

bool emit_kernel_member(struct emitter *emitter, const char *type, const char *path)
{
	struct bpf_environment *environment = emitter->generator->environment;
	struct assembler *code = emitter->code;
	uint32_t offset;

	if (!environment->find_member(environment, type, path, &offset))
		return false;
	asm_pointer(code, R3, R0, offset);
	asm_pointer(code, R1, FRAME_POINTER, SLOT_READ);
	asm_set(code, R2, WORD);
	asm_call(code, BPF_FUNC_probe_read_kernel);
	asm_load(code, WORD, R0, FRAME_POINTER, SLOT_READ);
	return true;
}

bool emit_of_task(struct emitter *emitter, const char *path)
{
	asm_call(emitter->code, BPF_FUNC_get_current_task);
	return emit_kernel_member(emitter, "task_struct", path);
}

bool emit_of_memory(struct emitter *emitter, const char *path)
{
	return emit_of_task(emitter, "mm") && emit_kernel_member(emitter, "mm_struct", path);
}

static bool emit_of_queue(struct emitter *emitter, const char *path)
{
	return emit_of_task(emitter, "se.cfs_rq") && emit_kernel_member(emitter, "cfs_rq", "rq") &&
	       emit_kernel_member(emitter, "rq", path);
}

/*
 * Leaves in KEPT what to add to the clock. `exec_start` is the time of the last update, on a clock
 * that leaves out what interrupts and the hypervisor took from this CPU.
 */
static bool emit_offset(struct emitter *emitter)
{
	struct assembler *code = emitter->code;
	bool is_known = emit_of_task(emitter, "se.sum_exec_runtime");

	asm_move(code, KEPT, R0);
	is_known &= emit_of_task(emitter, "se.exec_start");
	asm_alu(code, BPF_SUB, KEPT, R0);
	is_known &= emit_of_queue(emitter, "clock_task");
	asm_alu(code, BPF_ADD, KEPT, R0);
	is_known &= emit_of_queue(emitter, "clock");
	asm_alu(code, BPF_SUB, KEPT, R0);
	return is_known;
}

/* The offset changes only at a switch, so if it is the same twice, no update came between its
 * parts. */
static void emit_try(struct emitter *emitter, int slots, struct label done)
{
	struct assembler *code = emitter->code;

	asm_store(code, WORD, FRAME_POINTER, slots, KEPT);
	asm_call(code, BPF_FUNC_ktime_get_ns);
	asm_store(code, WORD, FRAME_POINTER, slots + WORD, R0);
	emit_offset(emitter);
	asm_load(code, WORD, R0, FRAME_POINTER, slots + WORD);
	asm_alu(code, BPF_ADD, R0, KEPT);
	asm_load(code, WORD, R1, FRAME_POINTER, slots);
	asm_jump_if(code, BPF_JEQ, R1, KEPT, done);
}

static const char *find_obstacle(const struct emitter *emitter)
{
	const struct step *step = emitter->step;

	if (step && step->call && step->call->kind == CALL_ON_MOVING_STACK)
		return "a goroutine shares its threads with others, whose time would count too";
	if (step && step->call && step->call->kind == CALL_RESUMABLE)
		return "a call that suspends shares its threads with others, whose time would "
		       "count "
		       "too";
	return emitter->context == IN_TIMER ? "the call has not returned" : NULL;
}

void emit_run_time(struct emitter *emitter, struct label failed)
{
	const char *obstacle = find_obstacle(emitter);
	struct assembler *code = emitter->code;
	struct label done = asm_label(code);
	int slots;

	if (!obstacle && !emit_offset(emitter))
		obstacle = "it needs a kernel with BTF and CONFIG_FAIR_GROUP_SCHED";
	if (obstacle) {
		emit_failure(emitter, obstacle, failed);
		return;
	}
	slots = slots_take(emitter, 2 * sizeof(uint64_t));
	for (int i = 0; i < TRIES; i++)
		emit_try(emitter, slots, done);
	emit_failure(emitter, "the scheduler kept changing the thread's times", failed);
	asm_place(code, done);
	slots_release(emitter, slots, 2 * sizeof(uint64_t));
}
