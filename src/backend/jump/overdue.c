#include "backend/jump/overdue.h"

#include <signal.h>

#include "backend/ebpf/emitter.h"
#include "backend/timer_stacks.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "ir/interpret.h"
#include "process/memory.h"
#include "process/procfs.h"

enum {
	LOOK_INTERVAL_MINIMUM = 2000000, /* nanoseconds */
	FRAME_SEARCH_BYTES = 16 << 10,
	SYSTEM_CALL_TEXT_LIMIT = 4096,
};

static bool note_foreign(void *found, const struct expr *node)
{
	switch (node->kind) {
	case EXPR_ENTRY:
		return false;
	case EXPR_CONSTANT:
	case EXPR_UNAVAILABLE:
	case EXPR_EXTEND:
	case EXPR_BINARY:
	case EXPR_CONDITIONAL:
		return true;
	default:
		*(bool *)found |= node->kind != EXPR_CONTEXT || node->context != CONTEXT_TIME;
		return false;
	}
}

static void survey_captures(const struct captures *captures, bool *is_foreign)
{
	FOR_EACH(item, captures) {
		const struct capture *capture = *item;

		if (capture->kind == CAPTURE_SCALAR)
			expr_visit(capture->value, note_foreign, is_foreign);
		else if (capture->kind != CAPTURE_STACK)
			*is_foreign |= capture->kind != CAPTURE_ENTRY || capture->value;
	}
}

const char *overdue_obstacle(const struct call *call, const struct backend_limits *limits)
{
	const struct site_action *action = call->timeout_action;
	bool is_foreign = call->kind != CALL_ON_THREAD || call->chosen_timeout ||
			  limits->sample_period || action->is_in_flow ||
			  aggregation_has(action->probe->aggregation, STATISTIC_HELD) ||
			  aggregation_has(action->probe->aggregation, STATISTIC_RELEASE);

	if (action->filter)
		expr_visit(action->filter, note_foreign, &is_foreign);
	survey_captures(&action->arguments, &is_foreign);
	survey_captures(&action->keys, &is_foreign);
	survey_captures(&action->operands, &is_foreign);
	return is_foreign ? "its timeout needs more than the time and what the entry saved" : NULL;
}

/* A copy of one that is overdue. */
struct remembered {
	struct call_key key;
	const struct call_layout *layout;
	const uint8_t *bytes;
};

struct look {
	struct overdue *overdue;
	uint64_t now;
	struct arena arena;
	struct expr_builder builder;
	VECTOR(struct remembered) calls;
	const struct remembered *call; /* whose record is being made */
};

static void look_free(struct look *look)
{
	expr_builder_free(&look->builder);
	arena_free(&look->arena);
}

static const struct call_header *header_of(const struct remembered *call)
{
	return (const void *)call->bytes;
}

static const struct call_watch *watch_of(const struct remembered *call)
{
	return (const void *)(call->bytes + call->layout->watch_offset);
}

static bool note_call(void *closure, const void *key, const void *value)
{
	struct look *look = closure;
	const struct compilation *compilation = look->overdue->compilation;
	struct remembered call = { *(const struct call_key *)key, .bytes = value };
	uint64_t due;

	call.layout = call.key.id < compilation->plan->id_count
			      ? &compilation->call_layouts[call.key.id]
			      : NULL;
	if (!call.layout || !call.layout->watch_offset ||
	    overdue_obstacle(call.layout->call, look->overdue->limits) ||
	    watch_of(&call)->has_expired)
		return false;
	due = clock_later_by(header_of(&call)->start, call.layout->call->timeout);
	look->overdue->next_look = MIN(look->overdue->next_look, due);
	if (due <= look->now) {
		call.bytes = arena_copy(&look->arena, value, call.layout->size);
		ARENA_PUSH(&look->arena, &look->calls, call);
	}
	return false;
}

/* Of a thread that is not running; else 0. */
static uint64_t stack_pointer_of(int32_t tid)
{
	AUTO_FREE char *path = process_path(tid, "syscall");
	AUTO_TEXT struct text line = { 0 };
	const char *last, *before;

	error_free(file_read(path, SYSTEM_CALL_TEXT_LIMIT, &line));
	last = strrchr(text_string(&line), ' ');
	before = last ? memrchr(line.data, ' ', (size_t)(last - line.data)) : NULL;
	return before ? strtoull(before, NULL, 16) : 0;
}

enum progress {
	CALL_IS_OVER,
	CALL_LASTS,
	CALL_IN_DOUBT,
};

/* An exception or a longjmp leaves a call remembered. */
static enum progress progress_of(const struct look *look, const struct remembered *call)
{
	const struct arch *arch = call->layout->call->timeout_action->binary->arch;
	const struct call_watch *watch = watch_of(call);
	size_t size = arch->call_pushes ?: FRAME_SEARCH_BYTES;
	int32_t tid = (int32_t)watch->thread.tid;
	AUTO_TEXT struct text frame = { 0 };
	uint64_t stack_pointer;
	bool can_return;

	if (tgkill((pid_t)watch->thread.pid, tid, 0) < 0 ||
	    !process_read(tid, call->key.frame - 1, &(char){ 0 }, 1))
		return table_get_number(&look->overdue->doubted, header_of(call)->start)
			       ? CALL_IN_DOUBT
			       : CALL_IS_OVER;
	process_read_into(tid, call->key.frame - size, size, &frame);
	can_return = frame.length &&
		     memmem(frame.data, frame.length, &watch->return_address, RETURN_ADDRESS_BYTES);
	if (!can_return && arch->call_pushes)
		return CALL_IS_OVER;
	if ((native_memory_control(look->overdue->memory)->stack_habits & ~COPIER_MAY_LOAD) ==
	    CALLS_ALL_RETURN)
		return CALL_LASTS;
	stack_pointer = stack_pointer_of(tid);
	if (stack_pointer && stack_pointer + arch->call_pushes - call->key.frame - 1 < STACK_REACH)
		return CALL_IS_OVER;
	return stack_pointer && can_return ? CALL_LASTS : CALL_IN_DOUBT;
}

/* Lets only the first to come, of us and the call's exit, report it. */
static bool claim(const struct overdue *overdue, const struct remembered *call)
{
	uint8_t *live = native_memory_find(overdue->memory, MAP_CALLS, &call->key);
	uint64_t *start, *has_expired;

	if (!live)
		return false;
	start = &((struct call_header *)live)->start;
	has_expired = &((struct call_watch *)(live + call->layout->watch_offset))->has_expired;
	if (__atomic_load_n(start, __ATOMIC_SEQ_CST) != header_of(call)->start ||
	    __atomic_exchange_n(has_expired, 1, __ATOMIC_SEQ_CST))
		return false;
	if (__atomic_load_n(start, __ATOMIC_SEQ_CST) == header_of(call)->start)
		return true;
	/* It has just ended, and another call has its place. */
	__atomic_compare_exchange_n(has_expired, &(uint64_t){ 1 }, 0, false, __ATOMIC_SEQ_CST,
				    __ATOMIC_SEQ_CST);
	return false;
}

static const struct layout *find_saved(const struct remembered *call, struct entry_use use)
{
	FOR_EACH(known, &call->layout->call->uses)
		if (known->node == use.node && known->capture == use.capture)
			return &call->layout->saved.items[known - call->layout->call->uses.items];
	return NULL;
}

static const struct expr *fill_in(void *closure, const struct expr *node)
{
	struct look *look = closure;
	const struct strings *reasons = look->overdue->reasons;
	const struct layout *saved = find_saved(look->call, (struct entry_use){ .node = node });
	const struct cell *cell = saved ? (const void *)(look->call->bytes + saved->offset) : NULL;

	if (node->kind == EXPR_CONTEXT)
		return expr_constant(&look->builder, look->now);
	if (node->kind != EXPR_ENTRY)
		return NULL;
	if (cell && cell->status == CELL_PRESENT)
		return expr_constant(&look->builder, cell->value);
	if (cell && cell->status - CELL_FIRST_REASON < reasons->count)
		return expr_unavailable(&look->builder,
					reasons->items[cell->status - CELL_FIRST_REASON]);
	return expr_unavailable(&look->builder, cell ? "unreadable address" : ENTRY_UNSEEN);
}

static struct cell failure(const struct overdue *overdue, const char *reason)
{
	size_t index = 0;

	while (index < overdue->reasons->count &&
	       strcmp(overdue->reasons->items[index], reason) != 0)
		index++;
	if (index == overdue->reasons->count)
		ARENA_PUSH(overdue->arena, overdue->reasons, arena_string(overdue->arena, reason));
	return (struct cell){ .status = CELL_FIRST_REASON + index };
}

static struct cell evaluate(struct look *look, const struct expr *tree)
{
	const struct layout *saved = find_saved(look->call, (struct entry_use){ .node = tree });
	struct outcome outcome;

	if (saved)
		return *(const struct cell *)(look->call->bytes + saved->offset);
	outcome = expr_interpret(expr_rewrite(&look->builder, tree, fill_in, look),
				 &(struct machine){ 0 });
	return outcome.status == OUTCOME_VALUE ? (struct cell){ .value = outcome.value }
					       : failure(look->overdue, outcome_reason(outcome));
}

static void write_captures(struct look *look, const struct layouts *layouts, uint8_t *record)
{
	FOR_EACH(layout, layouts) {
		const struct layout *saved =
			find_saved(look->call, (struct entry_use){ .capture = layout->capture });
		struct cell *cell = (struct cell *)(record + layout->offset);

		if (layout->capture->kind == CAPTURE_SCALAR)
			*cell = evaluate(look, layout->capture->value);
		else if (saved)
			memcpy(cell + 1, look->call->bytes + saved->offset,
			       MIN(saved->size, layout->children[0].size));
		else if (layout->capture->kind == CAPTURE_ENTRY)
			*cell = failure(look->overdue, ENTRY_UNSEEN);
	}
}

static struct error *send_record(struct look *look, record_consumer *consume, void *closure)
{
	const struct remembered *call = look->call;
	const struct site_action *action = call->layout->call->timeout_action;
	const struct action_layout *layout =
		&look->overdue->compilation->action_layouts[action->id];
	const struct arch *arch = action->binary->arch;
	AUTO_FREE uint8_t *record = memory_allocate(layout->size, 1);
	struct record_header *header = (struct record_header *)record;
	struct timer_stacks stacks = { 0 };
	AUTO_TEXT struct text packed = { 0 };

	*header = (struct record_header){ action->id, .from_timer = true, .time = look->now,
					  .thread = watch_of(call)->thread };
	header->thread.comm[COMM_SIZE - 1] = 0;
	if (layout->call_offset)
		*(struct record_call *)(record + layout->call_offset) =
			(struct record_call){ call->key.frame, .start = header_of(call)->start };
	if (layout->registers_offset) {
		const uint8_t *registers = call->bytes + call->layout->registers_offset;
		unsigned place = arch_register_by_number(arch, arch->stack_pointer)->pt_regs_offset;

		memcpy(record + layout->registers_offset, registers, saved_registers_size(arch));
		process_read_into((int32_t)header->thread.tid,
				  *(const uint64_t *)(registers + place),
				  look->overdue->limits->stack_limit, &stacks.callers);
		timer_stacks_pack(&stacks, &packed);
	}
	write_captures(look, &layout->arguments, record);
	write_captures(look, &layout->keys, record);
	write_captures(look, &layout->operands, record);
	return consume(closure, (struct bytes){ record, layout->size }, text_bytes(&packed));
}

/* As emit_claim_place(). */
static bool has_place(const struct overdue *overdue, const struct site_action *action)
{
	volatile struct control *control = native_memory_control(overdue->memory);
	uint64_t limit = overdue->limits->event_limit, place;

	if (!limit || !action->schema)
		return true;
	place = __atomic_fetch_add(&control->claimed, 1, __ATOMIC_SEQ_CST);
	if (place >= limit - 1)
		control->enabled = false;
	return place < limit;
}

static struct error *fire(struct look *look, bool is_last, record_consumer *consume, void *closure)
{
	const struct site_action *action = look->call->layout->call->timeout_action;
	uint64_t *counters = look->overdue->counters[action->id];
	enum progress progress = progress_of(look, look->call);
	const uint64_t *start = &header_of(look->call)->start;
	struct cell filter;

	if (progress == CALL_IN_DOUBT)
		*table_slot_number(&look->overdue->doubted, *start) = look->overdue;
	else
		table_remove(&look->overdue->doubted, start, sizeof(*start));
	if (progress == CALL_IS_OVER || (progress == CALL_IN_DOUBT && !is_last) ||
	    !claim(look->overdue, look->call))
		return NULL;
	filter = action->filter ? evaluate(look, action->filter) : (struct cell){ .value = 1 };
	if (is_last || header_of(look->call)->is_confused || filter.status != CELL_PRESENT) {
		counters[COUNTER_UNDECIDED]++;
	} else if (!filter.value) {
		counters[COUNTER_FILTERED]++;
	} else if (has_place(look->overdue, action)) {
		counters[COUNTER_EMITTED]++;
		return send_record(look, consume, closure);
	}
	return NULL;
}

static int compare_starts(const void *left, const void *right)
{
	return COMPARE(header_of(left)->start, header_of(right)->start);
}

struct error *overdue_look(struct overdue *overdue, uint64_t end, record_consumer *consume,
			   void *closure)
{
	const struct trace_plan *plan = overdue->compilation->plan;
	CLEANUP(look_free)
	struct look look = { overdue, end ?: clock_now(), .builder.arena = &look.arena };

	if (look.now < overdue->next_look && !end)
		return NULL;
	if (!overdue->counters)
		overdue->counters = (void *)ARENA_ARRAY(overdue->arena, uint64_t,
							(size_t)plan->id_count * COUNTER_COUNT);
	/* A call that starts after this look cannot be due for a whole timeout. */
	overdue->next_look = UINT64_MAX;
	FOR_EACH(call, &plan->calls)
		if ((*call)->timeout_action)
			overdue->next_look =
				MIN(overdue->next_look, clock_later_by(look.now, (*call)->timeout));
	native_memory_visit_map(overdue->memory, MAP_CALLS, note_call, &look);
	overdue->next_look = MAX(overdue->next_look, look.now + LOOK_INTERVAL_MINIMUM);
	VECTOR_SORT(&look.calls, compare_starts);
	FOR_EACH(call, &look.calls) {
		look.call = call;
		TRY(fire(&look, end != 0, consume, closure));
	}
	return NULL;
}

void overdue_add_counters(const struct overdue *overdue, uint32_t id,
			  uint64_t totals[COUNTER_COUNT])
{
	for (size_t i = 0; overdue->counters && i < COUNTER_COUNT; i++)
		totals[i] += overdue->counters[id][i];
}

void overdue_free(struct overdue *overdue)
{
	table_free(&overdue->doubted);
}
