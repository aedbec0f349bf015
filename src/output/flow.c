/*
 * An exception or a longjmp ends calls without a word, so depth is not counted but read off the
 * stack: a call is over once its thread enters a function, or returns, at a frame above its own.
 */
#include "output/flow.h"

#include "base/memory.h"
#include "base/terminal.h"
#include "base/units.h"
#include "base/vector.h"
#include "output/value_text.h"

enum {
	DURATION_WIDTH = 7,
	DEEPEST_INDENT = 40, /* levels; beyond it, the depth is a number */
};

struct call {
	const char *function;
	uint64_t frame, start;
	bool callee_returned; /* in this very frame: a tail call, whose caller returns with it */
};

struct flow_thread {
	VECTOR_OF(struct call);
};

static const char *function_of(const struct event *event)
{
	return event->schema->function ? event->schema->function : event->schema->name;
}

/* The column of durations, which only a return with a known start fills, and the indent. */
static void add_indent(struct flow *flow, const struct event *timed, size_t depth)
{
	struct text *text = flow->text;
	size_t start = text->length, width;

	text_add_repeated(text, ' ', DURATION_WIDTH);
	if (timed && timed->call_start && timed->call_start <= timed->time) {
		units_add_duration(text, timed->time - timed->call_start);
		width = MAX(text->length - start - DURATION_WIDTH, DURATION_WIDTH);
		memmove(text->data + start, text->data + text->length - width, width);
		text->length = start + width;
	}
	text_add_repeated(text, ' ', 2 + 2 * MIN(depth, DEEPEST_INDENT));
	if (depth > DEEPEST_INDENT) {
		text_add_char(text, '[');
		text_add_unsigned(text, depth);
		text_add(text, "] ");
	}
}

static void add_held(struct flow *flow, const struct event *returned)
{
	text_add_bytes(flow->text, flow->held_margin.data, flow->held_margin.length);
	add_indent(flow, returned, flow->held_in->count - 1);
	text_add_bytes(flow->text, flow->held_call.data, flow->held_call.length);
	flow->held_in = NULL;
}

void flow_release(struct flow *flow)
{
	if (!flow->held_in)
		return;
	add_held(flow, NULL);
	text_add(flow->text, " {\n");
}

static void start_line(struct flow *flow, const struct event *event, bool is_timed, size_t depth)
{
	flow_release(flow);
	event_text_add_margin(flow->printer, flow->text, event);
	add_indent(flow, is_timed ? event : NULL, depth);
}

static void abandon_down_to(struct flow *flow, struct flow_thread *thread, size_t depth,
			    const struct event *event)
{
	bool color = flow->printer->color;

	for (; thread->count > depth; thread->count--) {
		start_line(flow, event, false, thread->count - 1);
		text_add(flow->text, "} ");
		terminal_paint(flow->text, color, INK_FUNCTION,
			       thread->items[thread->count - 1].function);
		terminal_paint(flow->text, color, INK_WARNING, " (no return seen)");
		text_add_char(flow->text, '\n');
	}
}

/* How many open calls can be around a new one. One in the same frame may have jumped to it. */
static size_t depth_of_entry(const struct flow_thread *thread, const struct event *event)
{
	size_t depth = thread->count;

	for (size_t i = thread->count; i > 0 && thread->items[i - 1].frame <= event->call_frame;
	     i--) {
		const struct call *call = &thread->items[i - 1];

		if (call->frame < event->call_frame || call->callee_returned ||
		    strcmp(call->function, function_of(event)) == 0)
			depth = i - 1;
	}
	return depth;
}

static void add_call(struct flow *flow, struct text *text, const struct event *event)
{
	const struct event_labels *labels = event_text_labels(flow->printer, event->schema);

	terminal_paint(text, flow->printer->color, INK_FUNCTION, function_of(event));
	text_add_char(text, '(');
	for (size_t i = 0; i < event->schema->field_count; i++) {
		text_add(text, i ? ", " : "");
		text_add_bytes(text, labels->fields[i].data, labels->fields[i].size);
		value_text_add(text, flow->printer->color, &event->values[i]);
	}
	text_add_char(text, ')');
}

static void add_entry(struct flow *flow, struct flow_thread *thread, const struct event *event)
{
	flow_release(flow);
	abandon_down_to(flow, thread, depth_of_entry(thread, event), event);
	VECTOR_PUSH(thread, (struct call){ .function = function_of(event),
					   .frame = event->call_frame,
					   .start = event->time });
	flow->held_in = thread;
	flow->held_margin.length = flow->held_call.length = 0;
	event_text_add_margin(flow->printer, &flow->held_margin, event);
	add_call(flow, &flow->held_call, event);
	if (event->stack) {
		add_held(flow, NULL);
		text_add(flow->text, " {");
		event_text_add_ending(flow->printer, flow->text, event);
	}
}

/* Go moves its stacks, so the time of the entry is asked too. Returns the depth inside it, or 0. */
static size_t find_call(const struct flow_thread *thread, const struct event *event)
{
	for (size_t depth = thread->count; depth > 0; depth--) {
		const struct call *call = &thread->items[depth - 1];

		if ((call->frame == event->call_frame || call->start == event->call_start) &&
		    strcmp(call->function, function_of(event)) == 0)
			return depth;
	}
	return 0;
}

static void add_results(struct flow *flow, const struct event *event)
{
	const struct event_labels *labels = event_text_labels(flow->printer, event->schema);

	for (size_t i = 0; i < event->schema->field_count; i++) {
		const char *name = event->schema->fields[i].name;

		if (strcmp(name, "$duration") == 0 && event->values[i].state == VALUE_PRESENT)
			continue;
		text_add_char(flow->text, ' ');
		if (i == 0 && strcmp(name, "$retval") == 0)
			text_add(flow->text, "= ");
		else
			text_add_bytes(flow->text, labels->fields[i].data, labels->fields[i].size);
		value_text_add(flow->text, flow->printer->color, &event->values[i]);
	}
}

static void add_return(struct flow *flow, struct flow_thread *thread, const struct event *event)
{
	size_t depth = find_call(thread, event);

	if (depth == thread->count && flow->held_in == thread) {
		add_held(flow, event);
	} else {
		flow_release(flow);
		abandon_down_to(flow, thread, depth ? depth : thread->count, event);
		start_line(flow, event, true, depth ? depth - 1 : thread->count);
		text_add(flow->text, depth ? "} " : "... } ");
		terminal_paint(flow->text, flow->printer->color, INK_FUNCTION, function_of(event));
	}
	add_results(flow, event);
	event_text_add_ending(flow->printer, flow->text, event);
	thread->count -= depth > 0;
	for (size_t i = thread->count; i > 0 && thread->items[i - 1].frame == event->call_frame;
	     i--)
		thread->items[i - 1].callee_returned = true;
}

/* A line, a timeout, or the entry of an inlined copy, which has no return. */
static void add_point(struct flow *flow, const struct flow_thread *thread,
		      const struct event *event)
{
	struct bytes name = event_text_labels(flow->printer, event->schema)->name;

	start_line(flow, event, false, thread->count);
	if (event->schema->kind == SCHEMA_ENTRY) {
		add_call(flow, flow->text, event);
	} else {
		text_add(flow->text, "- ");
		text_add_bytes(flow->text, name.data, name.size);
		event_text_add_fields(flow->printer, flow->text, event);
	}
	event_text_add_ending(flow->printer, flow->text, event);
}

static void free_thread(struct flow_thread *thread)
{
	vector_free(thread);
	free(thread);
}

void flow_add(struct flow *flow, const struct event *event)
{
	void **slot = table_slot(&flow->threads, &event->tid, sizeof(event->tid));
	struct flow_thread *thread = *slot ? *slot : NEW(struct flow_thread);

	*slot = thread;
	if (event->schema->kind == SCHEMA_ENTRY && event->call_frame)
		add_entry(flow, thread, event);
	else if (event->schema->kind == SCHEMA_RETURN)
		add_return(flow, thread, event);
	else
		add_point(flow, thread, event);
	if (thread->count == 0)
		free_thread(table_remove(&flow->threads, &event->tid, sizeof(event->tid)));
}

void flow_free(struct flow *flow)
{
	TABLE_FOR_EACH(entry, &flow->threads)
		free_thread(entry->value);
	table_free(&flow->threads);
	text_free(&flow->held_margin);
	text_free(&flow->held_call);
}
