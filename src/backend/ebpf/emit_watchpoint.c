#include "backend/ebpf/emit_watchpoint.h"

#include <linux/bpf_perf_event.h>

#include "backend/ebpf/emit_arithmetic.h"
#include "backend/ebpf/emit_context.h"
#include "backend/ebpf/emit_family.h"
#include "backend/ebpf/emit_ids.h"
#include "backend/ebpf/emit_kernel.h"
#include "backend/ebpf/emit_loop.h"
#include "backend/ebpf/emit_read.h"
#include "backend/ebpf/emit_run_time.h"
#include "backend/ebpf/watchpoint_maps.h"

#define HIT CALL	  /* a watchpoint_hit, until the steps run */
#define HISTORY WORKSPACE /* likewise a watchpoint_history */
#define ENTERING (UINT64_C(1) << 32 | 1)

enum {
	/* A repeating store may go on for this many bytes before it traps. */
	STORE_OVERRUN = 512,
	GRACE_TRAPS = 3, /* a thread's first trap on a CPU takes twice as long as later ones */
	RACE_LENGTH = 20000000, /* these two are in nanoseconds */
	LATE_TRAP_LIMIT = 50000000,
	THREAD_SEARCH_LIMIT = 64,
	WAIT_TURNS = 1 << 23,		       /* the most that bpf_loop() takes */
	EVENT_IN_CONTEXT = 2 * sizeof(void *), /* in the kernel's own form of the context */
};

struct locals {
	struct watchpoint_key key;
	uint64_t place, turnstile;
	uint64_t own_node, list_head, turns; /* of a walk over the threads */
};

#define LOCAL(member) (locals + (int)offsetof(struct locals, member))
#define OF_HIT(member) ((int64_t)offsetof(struct watchpoint_hit, member))
#define OF_PLACE(member) ((int64_t)offsetof(struct watchpoint_place, member))
#define OF_HISTORY(member) ((int64_t)offsetof(struct watchpoint_history, member))

void emit_watchpoint_register(struct emitter *emitter, const struct arch_register *saved)
{
	struct assembler *code = emitter->code;

	if (emitter_in_kernel(emitter)) {
		asm_load(code, WORD, R0, CONTEXT, saved->pt_regs_offset);
		return;
	}
	/* A system call may have done the writing. */
	emit_user_registers(emitter, FRAME_POINTER, SLOT_READ, saved->pt_regs_offset, WORD);
	asm_load(code, WORD, R0, FRAME_POINTER, SLOT_READ);
	asm_extend(code, R0, emitter->arch->address_size * 8, false);
}

void emit_watchpoint_bias(struct emitter *emitter)
{
	asm_load(emitter->code, WORD, R0, FRAME_POINTER, emitter->hit_slot);
	asm_load(emitter->code, WORD, R0, R0, OF_HIT(load_bias));
}

void emit_writer_address(struct emitter *emitter)
{
	asm_load(emitter->code, WORD, R0, FRAME_POINTER, emitter->hit_slot);
	asm_load(emitter->code, WORD, R0, R0, OF_HIT(record.writer));
}

static void emit_find_place(struct emitter *emitter, int locals, struct label unknown)
{
	struct assembler *code = emitter->code;
	struct label found = asm_label(code);
	int by_address = slots_take(emitter, sizeof(struct watchpoint_key));

	if (emitter_in_kernel(emitter))
		asm_set(code, R0, 0);
	else
		emit_context(emitter, CONTEXT_PID, unknown);
	asm_store(code, 4, FRAME_POINTER, LOCAL(key.pid), R0);
	asm_store_constant(code, WORD, FRAME_POINTER, LOCAL(key.address), 0);
	emit_map_call(emitter, BPF_FUNC_map_lookup_elem, MAP_WATCHED_PLACES, FRAME_POINTER,
		      LOCAL(key));
	asm_jump_if_constant(code, BPF_JNE, R0, 0, found);
	asm_store_constant(code, WORD, FRAME_POINTER, by_address, (int32_t)emitter->hook->address);
	emit_copy(emitter, FRAME_POINTER,
		  by_address + (int)offsetof(struct watchpoint_key, address), CONTEXT,
		  offsetof(struct bpf_perf_event_data, addr), WORD);
	emit_map_call(emitter, BPF_FUNC_map_lookup_elem, MAP_WATCHED_PLACES, FRAME_POINTER,
		      by_address);
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, unknown);
	asm_place(code, found);
	asm_store(code, WORD, FRAME_POINTER, LOCAL(place), R0);
	emit_copy(emitter, HIT, OF_HIT(load_bias), R0, OF_PLACE(load_bias), WORD);
	slots_release(emitter, by_address, sizeof(struct watchpoint_key));
}

/* R0 tells the events of a thread apart. Threads swap those that they inherit, but not parents. */
static void emit_event_identity(struct emitter *emitter)
{
	struct assembler *code = emitter->code;
	struct label has_parent = asm_label(code);

	asm_pointer(code, KEPT, CONTEXT, EVENT_IN_CONTEXT);
	asm_set(code, R2, WORD);
	emit_try_read(emitter, SPACE_KERNEL, FRAME_POINTER, SLOT_READ);
	asm_load(code, WORD, KEPT, FRAME_POINTER, SLOT_READ);
	asm_move(code, R0, KEPT);
	if (!emit_kernel_member(emitter, "perf_event", "parent")) {
		asm_load(code, WORD, R0, CONTEXT, offsetof(struct bpf_perf_event_data, addr));
		return;
	}
	asm_jump_if_constant(code, BPF_JNE, R0, 0, has_parent);
	asm_move(code, R0, KEPT);
	asm_place(code, has_parent);
}

/*
 * One instruction may write several pieces of the object, and a thread that was born as the
 * watchpoint was set may have it twice. Those events come in a row, with the same registers.
 */
static void emit_skip_echo(struct emitter *emitter, int locals, struct label is_echo)
{
	const struct arch *kernel = emitter->generator->environment->kernel;
	struct assembler *code = emitter->code;
	struct label is_new = asm_label(code);

	emit_event_identity(emitter);
	asm_move(code, KEPT, R0);
	asm_call(code, BPF_FUNC_get_current_pid_tgid);
	asm_set(code, R2, GOLDEN_RATIO);
	asm_load(code, WORD, R1, FRAME_POINTER, LOCAL(place));
	asm_load(code, WORD, R1, R1, OF_PLACE(serial));
	for (size_t i = 0; i < kernel->register_count; i++) {
		asm_alu(code, BPF_MUL, R0, R2);
		asm_alu(code, BPF_ADD, R0, R1);
		asm_load(code, WORD, R1, CONTEXT, kernel->registers[i].pt_regs_offset);
	}
	asm_alu(code, BPF_MUL, R0, R2);
	asm_alu(code, BPF_ADD, R0, R1);
	asm_load(code, WORD, R1, HIT, OF_HIT(signature));
	asm_jump_if(code, BPF_JNE, R0, R1, is_new);
	asm_load(code, WORD, R1, HIT, OF_HIT(event));
	asm_jump_if(code, BPF_JNE, KEPT, R1, is_echo);
	asm_place(code, is_new);
	asm_store(code, WORD, HIT, OF_HIT(signature), R0);
	asm_store(code, WORD, HIT, OF_HIT(event), KEPT);
}

static void emit_trap_register(struct emitter *emitter, enum bpf_register to, unsigned number)
{
	asm_load(emitter->code, WORD, to, CONTEXT,
		 arch_register_by_number(emitter->generator->environment->kernel, number)
			 ->pt_regs_offset);
}

/* R0 = how far past the object's start a repeating store would write next. */
static void emit_cursor(struct emitter *emitter, int locals)
{
	emit_trap_register(emitter, R0,
			   emitter->generator->environment->kernel->watchpoints.cursor);
	asm_load(emitter->code, WORD, R1, FRAME_POINTER, LOCAL(place));
	asm_load(emitter->code, WORD, R1, R1, OF_PLACE(address));
	asm_alu(emitter->code, BPF_SUB, R0, R1);
}

/* Runs on if the trap is amid a repeating store, and has its address in KEPT. */
static void emit_find_repeating(struct emitter *emitter, int locals, struct label is_not)
{
	const struct arch *kernel = emitter->generator->environment->kernel;
	struct assembler *code = emitter->code;
	struct label has_code = asm_label(code), found = asm_label(code);

	emit_cursor(emitter, locals);
	asm_alu_constant(code, BPF_SUB, R0, 1);
	asm_jump_if_constant(code, BPF_JGE, R0, emitter->hook->watched.size + STORE_OVERRUN,
			     is_not);
	emit_trap_register(emitter, R0, kernel->watchpoints.counter);
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, is_not);
	emit_trap_register(emitter, KEPT, kernel->program_counter);
	asm_set(code, R2, sizeof(uint32_t));
	emit_try_read(emitter, SPACE_USER, FRAME_POINTER, SLOT_READ);
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, has_code);
	asm_set(code, R2, sizeof(uint32_t));
	emit_try_read(emitter, SPACE_KERNEL, FRAME_POINTER, SLOT_READ);
	asm_place(code, has_code);
	for (const struct code_pattern *store = kernel->watchpoints.repeating; store && store->mask;
	     store++) {
		asm_load(code, sizeof(uint32_t), R0, FRAME_POINTER, SLOT_READ);
		asm_alu_constant(code, BPF_AND, R0, store->mask);
		asm_jump_if_constant(code, BPF_JEQ, R0, store->value, found);
	}
	asm_jump(code, is_not);
	asm_place(code, found);
}

/*
 * The writer ends where the thread is now, unless it is a repeating store. Such a one may trap for
 * each byte of the object, and only the last of those traps counts.
 */
static void emit_find_writer(struct emitter *emitter, int locals, struct label goes_on)
{
	struct assembler *code = emitter->code;
	struct label done = asm_label(code);

	emit_watchpoint_register(emitter,
				 emitter_register(emitter, emitter->arch->program_counter));
	asm_alu_constant(code, BPF_SUB, R0, 1);
	asm_store(code, WORD, HIT, OF_HIT(record.writer), R0);
	emit_find_repeating(emitter, locals, done);
	emit_cursor(emitter, locals);
	asm_jump_if_constant(code, BPF_JLT, R0, emitter->hook->watched.size, goes_on);
	asm_load(code, WORD, R0, HIT, OF_HIT(record.writer));
	asm_alu_constant(code, BPF_ADD, R0, 1);
	asm_jump_if(code, BPF_JNE, R0, KEPT, done); /* it is the kernel's, in a system call */
	asm_store(code, WORD, HIT, OF_HIT(record.writer), KEPT);
	asm_place(code, done);
}

static void emit_find_history(struct emitter *emitter, int locals, struct label no_room)
{
	struct assembler *code = emitter->code;
	struct label found = asm_label(code);

	emit_map_call(emitter, BPF_FUNC_map_lookup_elem, MAP_WATCHED_HISTORY, FRAME_POINTER,
		      LOCAL(key));
	asm_jump_if_constant(code, BPF_JNE, R0, 0, found);
	asm_map_value(code, R3, MAP_CONSTANTS, 0);
	asm_set(code, R4, BPF_NOEXIST);
	emit_map_call(emitter, BPF_FUNC_map_update_elem, MAP_WATCHED_HISTORY, FRAME_POINTER,
		      LOCAL(key));
	emit_map_call(emitter, BPF_FUNC_map_lookup_elem, MAP_WATCHED_HISTORY, FRAME_POINTER,
		      LOCAL(key));
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, no_room);
	asm_place(code, found);
	asm_move(code, HISTORY, R0);
}

static void emit_read_after(struct emitter *emitter, int locals)
{
	struct assembler *code = emitter->code;

	asm_load(code, WORD, R0, FRAME_POINTER, LOCAL(place));
	asm_load(code, WORD, KEPT, R0, OF_PLACE(address));
	asm_set(code, R2, emitter->hook->watched.size);
	emit_try_read(emitter, emitter_in_kernel(emitter) ? SPACE_KERNEL : SPACE_USER, HIT,
		      OF_HIT(record.after.bytes));
	emit_truth(code);
	asm_alu_constant(code, BPF_MUL, R0, DOUBT_UNREADABLE);
	asm_store(code, WORD, HIT, OF_HIT(record.after.doubt), R0);
}

/* Gives 1 once the time that R2 points to is GRACE_TRAPS traps ago. */
static uint32_t make_grace_turn(struct emitter *emitter)
{
	CLEANUP(assembler_free) struct assembler code = { 0 };
	struct label over = asm_label(&code);

	asm_load(&code, WORD, R6, R2, 0);
	asm_call(&code, BPF_FUNC_ktime_get_ns);
	asm_alu(&code, BPF_SUB, R0, R6);
	asm_map_value(&code, R1, MAP_CONTROL, offsetof(struct control, watchpoint_cost));
	asm_load(&code, WORD, R1, R1, 0);
	asm_alu_constant(&code, BPF_MUL, R1, GRACE_TRAPS);
	asm_jump_if(&code, BPF_JGT, R0, R1, over);
	asm_return(&code, 0);
	asm_place(&code, over);
	asm_return(&code, 1);
	assembler_finish(&code); /* it is short */
	return number_of_callback(emitter->generator, &code.instructions);
}

static void emit_spin(struct assembler *code, uint32_t turn, int argument)
{
	asm_set(code, R1, WAIT_TURNS);
	asm_callback(code, R2, turn);
	asm_pointer(code, R3, FRAME_POINTER, argument);
	asm_set(code, R4, 0);
	asm_call(code, BPF_FUNC_loop);
}

static void emit_read_kernel_at(struct emitter *emitter, int64_t offset, unsigned size,
				struct label failed)
{
	asm_pointer(emitter->code, KEPT, KEPT, offset);
	emit_read_word(emitter, SPACE_KERNEL, size, failed);
	asm_pointer(emitter->code, KEPT, KEPT, -offset);
}

/*
 * A thread stays on its CPU from its write to its hit. Jumps if no other of the process is on one.
 */
static void emit_jump_if_alone(struct emitter *emitter, int locals, struct label is_alone)
{
	struct bpf_environment *environment = emitter->generator->environment;
	struct assembler *code = emitter->code;
	struct label next = asm_label(code), may_not_be = asm_label(code),
		     goes_on = asm_label(code);
	uint32_t node, on_cpu, head;
	size_t start;

	if (emitter_in_kernel(emitter) ||
	    !environment->find_member(environment, "task_struct", "thread_node", &node) ||
	    !environment->find_member(environment, "task_struct", "on_cpu", &on_cpu) ||
	    !environment->find_member(environment, "signal_struct", "thread_head", &head))
		return;
	asm_call(code, BPF_FUNC_get_current_task);
	asm_pointer(code, KEPT, R0, node);
	asm_store(code, WORD, FRAME_POINTER, LOCAL(own_node), KEPT);
	emit_kernel_member(emitter, "task_struct", "signal");
	asm_pointer(code, R0, R0, head);
	asm_store(code, WORD, FRAME_POINTER, LOCAL(list_head), R0);
	asm_set(code, R0, THREAD_SEARCH_LIMIT);
	start = code->instructions.count;
	asm_place(code, next);
	asm_store(code, WORD, FRAME_POINTER, LOCAL(turns), R0);
	emit_read_word(emitter, SPACE_KERNEL, WORD, may_not_be);
	asm_move(code, KEPT, R0);
	asm_load(code, WORD, R1, FRAME_POINTER, LOCAL(own_node));
	asm_jump_if(code, BPF_JEQ, R0, R1, is_alone);
	asm_load(code, WORD, R1, FRAME_POINTER, LOCAL(list_head));
	asm_jump_if(code, BPF_JEQ, R0, R1, goes_on);
	emit_read_kernel_at(emitter, (int64_t)on_cpu - node, 1, may_not_be);
	asm_jump_if_constant(code, BPF_JNE, R0, 0, may_not_be);
	asm_place(code, goes_on);
	asm_load(code, WORD, R0, FRAME_POINTER, LOCAL(turns));
	asm_alu_constant(code, BPF_SUB, R0, 1);
	asm_jump_if_constant(code, BPF_JNE, R0, 0, next);
	emitter->loop_cost += THREAD_SEARCH_LIMIT * (code->instructions.count - start);
	asm_place(code, may_not_be);
}

/* Jumps if another hit was running when this one began, or begins within the wait. */
static void emit_await_rivals(struct emitter *emitter, int locals, struct label has_rival)
{
	struct assembler *code = emitter->code;
	struct label look = asm_label(code);

	asm_load(code, 4, R0, FRAME_POINTER, LOCAL(turnstile));
	asm_jump_if_constant(code, BPF_JNE, R0, 0, has_rival);
	emit_jump_if_alone(emitter, locals, look);
	emit_spin(code, make_grace_turn(emitter), SLOT_TIME);
	asm_place(code, look);
	asm_load(code, WORD, R0, FRAME_POINTER, LOCAL(turnstile));
	asm_alu_constant(code, BPF_ADD, R0, ENTERING);
	asm_load(code, WORD, R1, HISTORY, OF_HISTORY(turnstile));
	asm_jump_if(code, BPF_JNE, R0, R1, has_rival);
}

/* Copies what the last hit read, or else what user space did, and leaves in KEPT when that was. */
static void emit_recall(struct emitter *emitter, int locals)
{
	struct assembler *code = emitter->code;
	struct label is_first = asm_label(code), done = asm_label(code);

	asm_load(code, WORD, R2, FRAME_POINTER, LOCAL(place));
	asm_load(code, WORD, R0, R2, OF_PLACE(initial.doubt));
	asm_jump_if_constant(code, BPF_JEQ, R0, DOUBT_SHARED, is_first);
	asm_load(code, WORD, KEPT, HISTORY, OF_HISTORY(time));
	asm_jump_if_constant(code, BPF_JEQ, KEPT, 0, is_first);
	emit_copy(emitter, HIT, OF_HIT(record.before), HISTORY, OF_HISTORY(last),
		  sizeof(struct watched_bytes));
	asm_jump(code, done);
	asm_place(code, is_first);
	asm_load(code, WORD, KEPT, R2, OF_PLACE(read_time));
	emit_copy(emitter, HIT, OF_HIT(record.before), R2, OF_PLACE(initial),
		  sizeof(struct watched_bytes));
	asm_place(code, done);
}

/* KEPT is the time of the last read. R0 is this thread. */
static void emit_jump_if_late(struct emitter *emitter, struct label is_late)
{
	struct assembler *code = emitter->code;
	struct label done = asm_label(code);

	asm_load(code, WORD, R1, HISTORY, OF_HISTORY(thread));
	asm_store(code, WORD, HISTORY, OF_HISTORY(thread), R0);
	asm_jump_if(code, BPF_JEQ, R0, R1, done);
	asm_load(code, WORD, R0, FRAME_POINTER, SLOT_TIME);
	asm_alu(code, BPF_SUB, R0, KEPT);
	asm_jump_if_constant(code, BPF_JSGT, R0, LATE_TRAP_LIMIT, done);
	for (uint32_t offset = 0; offset < emitter->hook->watched.size; offset += WORD) {
		asm_load(code, WORD, R0, HIT, OF_HIT(record.before.bytes) + offset);
		asm_load(code, WORD, R1, HIT, OF_HIT(record.after.bytes) + offset);
		asm_jump_if(code, BPF_JNE, R0, R1, done);
	}
	asm_jump(code, is_late);
	asm_place(code, done);
}

static void emit_doubt_both(struct assembler *code, enum write_doubt doubt)
{
	asm_store_constant(code, WORD, HIT, OF_HIT(record.before.doubt), (int32_t)doubt);
	asm_store_constant(code, WORD, HIT, OF_HIT(record.after.doubt), (int32_t)doubt);
}

static void emit_remember(struct emitter *emitter)
{
	emit_copy(emitter, HISTORY, OF_HISTORY(last), HIT, OF_HIT(record.after),
		  sizeof(struct watched_bytes));
	emit_copy(emitter, HISTORY, OF_HISTORY(time), FRAME_POINTER, SLOT_TIME, WORD);
}

static void emit_write_record(struct emitter *emitter, int locals)
{
	struct assembler *code = emitter->code;
	struct label has_rival = asm_label(code), doubt = asm_label(code), leave = asm_label(code);
	struct label no_history = asm_label(code), done = asm_label(code);

	emit_find_history(emitter, locals, no_history);
	asm_set(code, R0, ENTERING);
	asm_atomic(code, BPF_ADD | BPF_FETCH, HISTORY, OF_HISTORY(turnstile), R0);
	asm_store(code, WORD, FRAME_POINTER, LOCAL(turnstile), R0);
	emit_read_after(emitter, locals);
	emit_clock(emitter);
	emit_await_rivals(emitter, locals, has_rival);
	emit_recall(emitter, locals);
	emit_remember(emitter);
	asm_call(code, BPF_FUNC_get_current_pid_tgid);
	emit_jump_if_late(emitter, doubt);
	asm_load(code, WORD, R0, FRAME_POINTER, SLOT_TIME);
	asm_load(code, WORD, R1, HISTORY, OF_HISTORY(calm_time));
	asm_jump_if(code, BPF_JLT, R0, R1, doubt);
	asm_jump(code, leave);

	asm_place(code, has_rival);
	asm_load(code, WORD, R0, FRAME_POINTER, SLOT_TIME);
	asm_alu_constant(code, BPF_ADD, R0, RACE_LENGTH);
	asm_store(code, WORD, HISTORY, OF_HISTORY(calm_time), R0);
	asm_store_constant(code, WORD, HIT, OF_HIT(record.after.doubt), DOUBT_RACE);
	emit_remember(emitter);
	asm_store_constant(code, WORD, HISTORY, OF_HISTORY(thread), 0);
	asm_place(code, doubt);
	emit_doubt_both(code, DOUBT_RACE);
	asm_place(code, leave);
	asm_set(code, R0, UINT64_MAX);
	asm_atomic(code, BPF_ADD, HISTORY, OF_HISTORY(turnstile), R0);
	asm_jump(code, done);

	asm_place(code, no_history);
	emit_doubt_both(code, DOUBT_UNSEEN);
	asm_place(code, done);
}

void emit_watchpoint_start(struct emitter *emitter, struct label ignore)
{
	struct assembler *code = emitter->code;
	int locals;

	emitter->hit_slot = slots_take(emitter, WORD);
	locals = slots_take(emitter, sizeof(struct locals));
	asm_store_constant(code, 4, FRAME_POINTER, LOCAL(key.number),
			   (int32_t)emitter->hook->address);
	emit_map_call(emitter, BPF_FUNC_map_lookup_elem, MAP_WATCHED_HITS, FRAME_POINTER,
		      LOCAL(key.number));
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, ignore);
	asm_move(code, HIT, R0);
	asm_store(code, WORD, FRAME_POINTER, emitter->hit_slot, R0);
	emit_find_place(emitter, locals, ignore);
	emit_find_writer(emitter, locals, ignore);
	emit_skip_echo(emitter, locals, ignore);
	if (hook_reads_old_or_new(emitter->hook))
		emit_write_record(emitter, locals);
	slots_release(emitter, locals, sizeof(struct locals));
	/* Only now, since an outsider's write is the next one's $old. */
	if (emitter_in_kernel(emitter))
		emit_pass_over_outsiders(emitter, &(struct program){ .kind = HOOK_WATCHPOINT },
					 ignore);
}

/* Gives 1 once user space has taken every request, or is gone. R2 points to this one. */
static uint32_t make_wait_turn(struct emitter *emitter)
{
	CLEANUP(assembler_free) struct assembler code = { 0 };
	struct label over = asm_label(&code);

	asm_move(&code, R6, R2);
	asm_map(&code, R1, MAP_WATCH_REQUESTS);
	asm_set(&code, R2, BPF_RB_AVAIL_DATA);
	asm_call(&code, BPF_FUNC_ringbuf_query);
	asm_jump_if_constant(&code, BPF_JEQ, R0, 0, over);
	asm_map_value(&code, R0, MAP_CONTROL, offsetof(struct control, enabled));
	asm_load(&code, WORD, R0, R0, 0);
	asm_jump_if_constant(&code, BPF_JEQ, R0, 0, over);
	asm_call(&code, BPF_FUNC_ktime_get_ns);
	asm_load(&code, WORD, R1, R6, offsetof(struct watchpoint_request, time));
	asm_alu(&code, BPF_SUB, R0, R1);
	asm_jump_if_constant(&code, BPF_JGT, R0, WATCHPOINT_WAIT_LIMIT, over);
	/* A kernel that does not preempt lets others run here. */
	if (emitter->can_sleep) {
		asm_call(&code, BPF_FUNC_get_current_task_btf);
		asm_move(&code, R4, R0);
		asm_pointer(&code, R1, FRAME_POINTER, -WORD);
		asm_set(&code, R2, 1);
		asm_load(&code, WORD, R3, R6, offsetof(struct watchpoint_request, address));
		asm_set(&code, R5, 0);
		asm_call(&code, BPF_FUNC_copy_from_user_task);
	}
	asm_return(&code, 0);
	asm_place(&code, over);
	asm_return(&code, 1);
	assembler_finish(&code); /* it is short */
	return number_of_callback(emitter->generator, &code.instructions);
}

/*
 * Nothing can put a thread to sleep here and be sure to wake it, so it spins, for a limited time.
 */
void emit_await_watchpoints(struct emitter *emitter, struct label done)
{
	struct assembler *code = emitter->code;
	int request = slots_take(emitter, sizeof(struct watchpoint_request));

	emit_thread_ids(emitter);
	asm_store(code, WORD, FRAME_POINTER, request, R0);
	emit_step_address(emitter);
	asm_store(code, WORD, FRAME_POINTER,
		  request + (int)offsetof(struct watchpoint_request, address), R0);
	asm_call(code, BPF_FUNC_ktime_get_ns);
	asm_store(code, WORD, FRAME_POINTER,
		  request + (int)offsetof(struct watchpoint_request, time), R0);
	asm_map(code, R1, MAP_WATCH_REQUESTS);
	asm_pointer(code, R2, FRAME_POINTER, request);
	asm_set(code, R3, sizeof(struct watchpoint_request));
	asm_set(code, R4, BPF_RB_FORCE_WAKEUP);
	asm_call(code, BPF_FUNC_ringbuf_output);
	asm_jump_if_constant(code, BPF_JNE, R0, 0, done);
	emit_spin(code, make_wait_turn(emitter), request);
	slots_release(emitter, request, sizeof(struct watchpoint_request));
}
