#include "backend/ebpf/emit_action.h"

#include "backend/ebpf/emit_aggregate.h"
#include "backend/ebpf/emit_capture.h"
#include "backend/ebpf/emit_context.h"
#include "backend/ebpf/emit_kernel.h"
#include "backend/ebpf/emit_stack.h"
#include "backend/ebpf/emit_task.h"
#include "backend/ebpf/emit_timeout.h"
#include "backend/ebpf/emit_tree.h"
#include "backend/ebpf/emit_window.h"
#include "backend/ebpf/handler_generator.h"

void emit_reserve(struct emitter *emitter, uint32_t size, struct label no_room)
{
	struct assembler *code = emitter->code;

	asm_map(code, R1, MAP_EVENTS);
	asm_set(code, R2, size);
	asm_set(code, R3, 0);
	asm_call(code, BPF_FUNC_ringbuf_reserve);
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, no_room);
	asm_move(code, WORKSPACE, R0);
}

/*
 * Waking the reader costs more than the rest of a hit, and it looks often by itself. So only the
 * record that fills the ring past an eighth wakes it.
 */
void emit_submit(struct emitter *emitter, uint32_t size)
{
	struct assembler *code = emitter->code;
	struct label submit = asm_label(code);

	asm_map(code, R1, MAP_EVENTS);
	asm_set(code, R2, BPF_RB_AVAIL_DATA);
	asm_call(code, BPF_FUNC_ringbuf_query);
	asm_alu_constant(code, BPF_SUB, R0, emitter->generator->environment->ring_size / 8);
	asm_set(code, R2, BPF_RB_NO_WAKEUP);
	asm_jump_if_constant(code, BPF_JGT, R0, size + BPF_RINGBUF_HDR_SZ, submit);
	asm_set(code, R2, BPF_RB_FORCE_WAKEUP);
	asm_place(code, submit);
	asm_move(code, R1, WORKSPACE);
	asm_call(code, BPF_FUNC_ringbuf_submit);
}

void emit_discard(struct assembler *code, struct label from, struct label to)
{
	asm_place(code, from);
	asm_move(code, R1, WORKSPACE);
	asm_set(code, R2, BPF_RB_NO_WAKEUP);
	asm_call(code, BPF_FUNC_ringbuf_discard);
	asm_jump(code, to);
}

void emit_header(struct emitter *emitter)
{
	const struct step *step = emitter->step;
	struct assembler *code = emitter->code;

	emit_id(emitter, R0, step->action->id);
	asm_store(code, 4, WORKSPACE, offsetof(struct record_header, id), R0);
	asm_call(code, BPF_FUNC_get_smp_processor_id);
	asm_store(code, 2, WORKSPACE, offsetof(struct record_header, cpu), R0);
	asm_store_constant(code, 2, WORKSPACE, offsetof(struct record_header, from_timer),
			   emitter->context == IN_TIMER);
	emit_copy(emitter, WORKSPACE, offsetof(struct record_header, time), FRAME_POINTER,
		  SLOT_TIME, sizeof(uint64_t));
	if (step_is_timeout(step))
		emit_copy(emitter, WORKSPACE, offsetof(struct record_header, thread), CALL,
			  (int64_t)(emitter_call_layout(emitter)->watch_offset +
				    offsetof(struct call_watch, thread)),
			  sizeof(struct thread_identity));
	else
		emit_identity(emitter, offsetof(struct record_header, thread));
}

/* With -n, the last event wanted stops every hook, so the summary ends where the output does. */
void emit_claim_place(struct emitter *emitter, struct label too_late)
{
	uint64_t limit = emitter->generator->environment->event_limit;
	struct assembler *code = emitter->code;
	struct label done = asm_label(code);

	/* Which of a tree's events are shown is not known until it ends. */
	if (!limit || emitter->generator->compilation->plan->callees)
		return;
	asm_map_value(code, R1, MAP_CONTROL, 0);
	asm_set(code, R0, 1);
	asm_atomic(code, BPF_ADD | BPF_FETCH, R1, offsetof(struct control, claimed), R0);
	asm_jump_if_constant(code, BPF_JLT, R0, limit - 1, done);
	asm_store_constant(code, 8, R1, offsetof(struct control, enabled), 0);
	asm_jump_if_constant(code, BPF_JGE, R0, limit, too_late);
	asm_place(code, done);
}

void emit_record_start(struct emitter *emitter, const struct action_layout *layout)
{
	emit_header(emitter);
	if (layout->call_offset)
		emit_call_identity(emitter, layout->call_offset);
	if (layout->registers_offset)
		emit_stack_registers(emitter, layout->registers_offset);
	if (layout->kernel_chain_offset && emitter->context == IN_SERVICE)
		emit_copy(emitter, WORKSPACE, layout->kernel_chain_offset, CONTEXT,
			  sizeof(struct handler_hit), sizeof(struct kernel_chain));
	else if (layout->kernel_chain_offset && step_is_timeout(emitter->step))
		emit_copy(emitter, WORKSPACE, layout->kernel_chain_offset, CALL,
			  emitter_call_layout(emitter)->kernel_chain_offset,
			  sizeof(struct kernel_chain));
	else if (layout->kernel_chain_offset)
		emit_kernel_chain(emitter, layout->kernel_chain_offset);
}

static void emit_record(struct emitter *emitter, const struct action_layout *layout,
			const struct outcomes *outcomes)
{
	struct assembler *code = emitter->code;
	struct label too_late = asm_label(code), has_ended = asm_label(code);

	if (layout->registers_offset)
		emit_stack(emitter, outcomes->counters[COUNTER_LOST]);
	emit_reserve(emitter, layout->size, outcomes->counters[COUNTER_LOST]);
	emit_record_start(emitter, layout);
	emit_captures(emitter, &layout->arguments);
	emit_keys(emitter, layout, &layout->keys);
	emit_captures(emitter, &layout->operands);
	emit_check_call_lasted(emitter, has_ended);
	if (layout->action->schema)
		emit_claim_place(emitter, too_late);
	emit_submit(emitter, layout->size);
	asm_jump(code, outcomes->counters[COUNTER_EMITTED]);
	emit_discard(code, has_ended, outcomes->counters[COUNTER_LOST]);
	emit_discard(code, too_late, outcomes->uncounted);
}

static bool reads_time(const struct step *step)
{
	bool found = false;

	step_visit(step, expr_note_time, &found);
	return found;
}

struct outcomes outcomes_create(struct assembler *code)
{
	struct outcomes outcomes = { .uncounted = asm_label(code) };

	for (size_t i = 0; i < ARRAY_LENGTH(outcomes.counters); i++)
		outcomes.counters[i] = asm_label(code);
	return outcomes;
}

static void emit_outcomes(struct emitter *emitter, const struct outcomes *outcomes)
{
	struct assembler *code = emitter->code;
	struct label count = asm_label(code);

	for (size_t counter = 0; counter < ARRAY_LENGTH(outcomes->counters); counter++) {
		asm_place(code, outcomes->counters[counter]);
		if (counter == COUNTER_LOST) {
			asm_map_value(code, R1, MAP_CONTROL, 0);
			asm_set(code, R0, 1);
			asm_atomic(code, BPF_ADD, R1, offsetof(struct control, lost), R0);
		}
		emit_choose_counter(emitter, counter);
		asm_jump(code, count);
	}
	asm_place(code, count);
	emit_count_kept(emitter, emitter->step->action->id);
	asm_place(code, outcomes->uncounted);
}

/*
 * Keeps exactly one hit of each run of N. Its place in the run is a hash of the run's number, so
 * that a program which repeats itself is not always caught at the same turn.
 */
static void emit_sampling(struct emitter *emitter, struct label dropped)
{
	uint64_t period = emitter->generator->environment->sample_period;
	const struct site_action *action = emitter->step->action;
	struct assembler *code = emitter->code;

	if (!period || action->probe->is_trigger || action->kind == ACTION_WINDOW_CLOSE ||
	    emitter->context == IN_SERVICE)
		return;
	emit_id(emitter, R0, emitter->generator->first_actions[action->probe->index]);
	asm_store(code, 4, FRAME_POINTER, SLOT_READ, R0);
	emit_map_call(emitter, BPF_FUNC_map_lookup_elem, MAP_SAMPLING, FRAME_POINTER, SLOT_READ);
	asm_jump_if_constant(code, BPF_JEQ, R0, 0, dropped);
	asm_set(code, R1, 1);
	asm_atomic(code, BPF_ADD | BPF_FETCH, R0, 0, R1);
	asm_move(code, R2, R1);
	asm_alu_constant(code, BPF_MOD, R1, period);
	asm_alu_constant(code, BPF_DIV, R2, period);
	asm_alu_constant(code, BPF_MUL, R2, GOLDEN_RATIO);
	asm_alu_constant(code, BPF_RSH, R2, 32);
	asm_alu_constant(code, BPF_MUL, R2, period);
	asm_alu_constant(code, BPF_RSH, R2, 32);
	asm_jump_if(code, BPF_JNE, R1, R2, dropped);
}

void emit_action(struct emitter *emitter)
{
	const struct site_action *action = emitter->step->action;
	const struct action_layout *layout =
		&emitter->generator->compilation->action_layouts[action->id];
	struct outcomes outcomes = outcomes_create(emitter->code);
	bool needs_time = reads_time(emitter->step);
	size_t oversized_trees = emitter->oversized_trees;

	if (needs_time)
		emit_clock(emitter);
	if (action->filter)
		emit_jump_unless(emitter, action->filter,
				 action->kind == ACTION_WINDOW_CLOSE
					 ? outcomes.uncounted
					 : outcomes.counters[COUNTER_FILTERED],
				 outcomes.counters[COUNTER_UNDECIDED]);
	if (emitter->oversized_trees > oversized_trees)
		emitter->unfilterable = action->probe;
	emit_sampling(emitter, outcomes.counters[COUNTER_FILTERED]);
	if (action->handler)
		emitter->generator->environment->handlers->emit_call(emitter, &outcomes);
	emitter->stack_serial = layout->stack_key >= 0 ? slots_take(emitter, WORD) : 0;
	if (action->key_schema)
		emit_aggregate(emitter, layout, &outcomes);
	if (action->kind != ACTION_AGGREGATE) {
		/* The event must not be older than the records that its handler sent. */
		if (!needs_time || (action->handler && action->handler->services))
			emit_clock(emitter);
		if (action->kind == ACTION_WINDOW_OPEN)
			emit_window_open(emitter, layout, &outcomes);
		else if (action->kind == ACTION_WINDOW_CLOSE)
			emit_window_close(emitter, &outcomes);
		else if (action->kind == ACTION_PAYLOAD)
			emitter->generator->environment->handlers->emit_payload(emitter, layout,
										&outcomes);
		else
			emit_record(emitter, layout, &outcomes);
	}
	slots_release(emitter, emitter->stack_serial, WORD);
	emit_outcomes(emitter, &outcomes);
}
