/*
 * EventHeader, a convention among programs that write user_events: many kinds of event share one
 * tracepoint, and after its fixed fields each carries its own name, field names and types.
 */
#pragma once

#include "base/table.h"
#include "event/event.h"

/* The kinds of event seen so far. A zeroed one is ready. */
struct event_headers {
	struct arena arena;
	struct table kinds;
};

/* Whether a tracepoint with these fields follows the convention. */
bool event_header_is_used(const struct schema *schema);

/*
 * Puts the name and the fields that `raw` carries before those that `event` has from its
 * tracepoint. What cannot be decoded becomes the bytes `payload`. The values live in `arena` and in
 * `raw`.
 */
void event_header_decode(struct event_headers *headers, struct arena *arena, struct bytes raw,
			 struct event *event);

void event_headers_free(struct event_headers *headers);
