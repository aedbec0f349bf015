/*
 * An exception or a longjmp ends calls without a word, so depth is not counted but read off the
 * stack: a call is over once its thread enters a function, or returns, at a frame above its own.
 */
#include "output/call_view.h"

#include "base/memory.h"
#include "base/terminal.h"
#include "base/units.h"
#include "base/vector.h"
#include "output/value_text.h"

enum {
	DURATION_WIDTH = 7,
	DEEPEST_INDENT = 40, /* levels; beyond it, the depth is a number */
};

struct open_call {
	const char *function;
	uint64_t frame, start;
	bool callee_returned; /* in this very frame: a tail call, whose caller returns with it */
};

struct open_calls {
	VECTOR_OF(struct open_call);
};

static const char *function_of(const struct event *event)
{
	return event->schema->function ? event->schema->function : event->schema->name;
}

/* The column of durations, which only a return with a known start fills, and the indent. */
static void add_indent(struct call_view *view, const struct event *timed, size_t depth)
{
	struct text *text = view->text;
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

static void add_held(struct call_view *view, const struct event *returned)
{
	text_add_bytes(view->text, view->held_margin.data, view->held_margin.length);
	add_indent(view, returned, view->held_in->count - 1);
	text_add_bytes(view->text, view->held_call.data, view->held_call.length);
	view->held_in = NULL;
}

void call_view_release(struct call_view *view)
{
	if (!view->held_in)
		return;
	add_held(view, NULL);
	text_add(view->text, " {\n");
}

static void start_line(struct call_view *view, const struct event *event, bool is_timed,
		       size_t depth)
{
	call_view_release(view);
	event_text_add_margin(view->printer, view->text, event);
	add_indent(view, is_timed ? event : NULL, depth);
}

static void abandon_down_to(struct call_view *view, struct open_calls *thread, size_t depth,
			    const struct event *event)
{
	bool color = view->printer->color;

	for (; thread->count > depth; thread->count--) {
		start_line(view, event, false, thread->count - 1);
		text_add(view->text, "} ");
		terminal_paint(view->text, color, INK_FUNCTION,
			       thread->items[thread->count - 1].function);
		terminal_paint(view->text, color, INK_WARNING, " (no return seen)");
		text_add_char(view->text, '\n');
	}
}

/* How many open calls can be around a new one. One in the same frame may have jumped to it. */
static size_t depth_of_entry(const struct open_calls *thread, const struct event *event)
{
	size_t depth = thread->count;

	for (size_t i = thread->count; i > 0 && thread->items[i - 1].frame <= event->call_frame;
	     i--) {
		const struct open_call *call = &thread->items[i - 1];

		if (call->frame < event->call_frame || call->callee_returned ||
		    strcmp(call->function, function_of(event)) == 0)
			depth = i - 1;
	}
	return depth;
}

static void add_call(struct call_view *view, struct text *text, const struct event *event)
{
	terminal_paint(text, view->printer->color, INK_FUNCTION, function_of(event));
	text_add_char(text, '(');
	for (size_t i = 0; i < event->schema->field_count; i++) {
		text_add(text, i ? ", " : "");
		event_text_add_field(view->printer, text, event, i);
	}
	text_add_char(text, ')');
}

static void add_entry(struct call_view *view, struct open_calls *thread, const struct event *event)
{
	call_view_release(view);
	abandon_down_to(view, thread, depth_of_entry(thread, event), event);
	VECTOR_PUSH(thread, (struct open_call){ .function = function_of(event),
						.frame = event->call_frame,
						.start = event->time });
	view->held_in = thread;
	view->held_margin.length = view->held_call.length = 0;
	event_text_add_margin(view->printer, &view->held_margin, event);
	add_call(view, &view->held_call, event);
	if (event->stack) {
		add_held(view, NULL);
		text_add(view->text, " {");
		event_text_add_ending(view->printer, view->text, event);
	}
}

/* Go moves its stacks, so the time of the entry is asked too. Returns the depth inside it, or 0. */
static size_t find_call(const struct open_calls *thread, const struct event *event)
{
	for (size_t depth = thread->count; depth > 0; depth--) {
		const struct open_call *call = &thread->items[depth - 1];

		if ((call->frame == event->call_frame || call->start == event->call_start) &&
		    strcmp(call->function, function_of(event)) == 0)
			return depth;
	}
	return 0;
}

static void add_results(struct call_view *view, const struct event *event)
{
	for (size_t i = 0; i < event->schema->field_count; i++) {
		const char *name = event->schema->fields[i].name;

		if (strcmp(name, "$duration") == 0 && event->values[i].state == VALUE_PRESENT)
			continue;
		text_add_char(view->text, ' ');
		if (i == 0 && strcmp(name, "$retval") == 0) {
			text_add(view->text, "= ");
			value_text_add(view->text, view->printer->color, &event->values[i]);
		} else {
			event_text_add_field(view->printer, view->text, event, i);
		}
	}
}

static void add_return(struct call_view *view, struct open_calls *thread, const struct event *event)
{
	size_t depth = find_call(thread, event);

	if (depth == thread->count && view->held_in == thread) {
		add_held(view, event);
	} else {
		call_view_release(view);
		abandon_down_to(view, thread, depth ? depth : thread->count, event);
		start_line(view, event, true, depth ? depth - 1 : thread->count);
		text_add(view->text, depth ? "} " : "... } ");
		terminal_paint(view->text, view->printer->color, INK_FUNCTION, function_of(event));
	}
	add_results(view, event);
	event_text_add_ending(view->printer, view->text, event);
	thread->count -= depth > 0;
	for (size_t i = thread->count; i > 0 && thread->items[i - 1].frame == event->call_frame;
	     i--)
		thread->items[i - 1].callee_returned = true;
}

/* A line, a timeout, or the entry of an inlined copy, which has no return. */
static void add_point(struct call_view *view, const struct open_calls *thread,
		      const struct event *event)
{
	struct bytes name = event_text_labels(view->printer, event->schema)->name;

	start_line(view, event, false, thread->count);
	if (event->schema->kind == SCHEMA_ENTRY) {
		add_call(view, view->text, event);
	} else {
		text_add(view->text, "- ");
		text_add_bytes(view->text, name.data, name.size);
		event_text_add_fields(view->printer, view->text, event);
	}
	event_text_add_ending(view->printer, view->text, event);
}

static void free_thread(struct open_calls *thread)
{
	vector_free(thread);
	free(thread);
}

void call_view_add(struct call_view *view, const struct event *event)
{
	void **slot = table_slot(&view->threads, &event->tid, sizeof(event->tid));
	struct open_calls *thread = *slot ? *slot : NEW(struct open_calls);

	*slot = thread;
	if (event->schema->kind == SCHEMA_ENTRY && event->call_frame)
		add_entry(view, thread, event);
	else if (event->schema->kind == SCHEMA_RETURN)
		add_return(view, thread, event);
	else
		add_point(view, thread, event);
	if (thread->count == 0)
		free_thread(table_remove(&view->threads, &event->tid, sizeof(event->tid)));
}

void call_view_free(struct call_view *view)
{
	TABLE_FOR_EACH(entry, &view->threads)
		free_thread(entry->value);
	table_free(&view->threads);
	text_free(&view->held_margin);
	text_free(&view->held_call);
}
