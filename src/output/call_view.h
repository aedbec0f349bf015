/* Entries and returns as an indented tree for each thread, which is what --flow shows. */
#pragma once

#include "output/event_text.h"

/* Start with `{ .printer = printer, .text = text }`. */
struct call_view {
	struct event_printer *printer;
	struct text *text;
	struct table threads; /* those with a call open, by tid */

	/* The last entry is held back: if its return comes next, the two make one line. */
	struct open_calls *held_in; /* NULL if none is held */
	struct text held_margin, held_call;
};

void call_view_add(struct call_view *view, const struct event *event);

/* Adds the entry that is held back, if there is one. */
void call_view_release(struct call_view *view);

void call_view_free(struct call_view *view);
