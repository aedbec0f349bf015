/* A probe as perf sees it: a tracepoint whose fields are the probe's scalars and strings. */
#pragma once

#include "base/text.h"
#include "event/event.h"

enum {
	PROBE_RAW_SIZE_LIMIT = 24 * 1024
};

/* Appends the format, as tracefs would give it. It is smaller than half a record. */
void probe_format_add(struct text *format, const struct schema *schema, const char *name,
		      uint16_t id);

/* Appends the event's fields in that format. Strings are cut to fit the limit above. */
void probe_format_add_raw(struct text *out, const struct event *event, uint16_t id);
