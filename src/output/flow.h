/* Entries and returns as an indented tree for each thread. */
#pragma once

#include "output/event_text.h"

/* Start with `{ .printer = printer, .text = text }`. */
struct flow {
	struct event_printer *printer;
	struct text *text;
	struct table threads; /* those with a call open, by tid */

	/* The last entry is held back: if its return comes next, the two make one line. */
	struct flow_thread *held_in; /* NULL if none is held */
	struct text held_margin, held_call;
};

void flow_add(struct flow *flow, const struct event *event);

/* Adds the entry that is held back, if there is one. */
void flow_release(struct flow *flow);

void flow_free(struct flow *flow);
