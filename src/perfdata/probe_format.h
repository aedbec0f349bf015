/* A probe as perf sees it: a tracepoint whose fields are the probe's scalars and strings. */
#pragma once

#include "base/text.h"
#include "event/event.h"

enum {
	PROBE_FIELD_LIMIT = 64, /* each has a bit in the field that says which are unavailable */
	PROBE_RAW_SIZE_LIMIT = 24 * 1024,
};

/* Which of a schema's fields perf is shown, and how. */
struct probe_format {
	const struct schema *schema;
	size_t count;
	struct shown_field {
		uint32_t index;
		enum presentation {
			SHOW_NOTHING,
			SHOW_SIGNED,
			SHOW_UNSIGNED,
			SHOW_HEX,
			SHOW_STRING,
			SHOW_FLOAT, /* as a string, since perf has no such type */
		} presentation;
	} fields[];
};

const struct probe_format *probe_format_create(struct arena *arena, const struct schema *schema);

/* Appends the format, as tracefs would give it. It is smaller than half a record. */
void probe_format_describe(const struct probe_format *format, struct text *text, const char *name,
			   uint16_t id);

/* Appends an event's fields in that format. Strings are cut to fit the limit above. */
void probe_format_write(const struct probe_format *format, struct text *out,
			const struct event *event, uint16_t id);

/* Whether probe_format_read() would give back exactly these values. */
bool probe_format_holds(const struct probe_format *format, const struct value *values);

/* The values that it held, which point into `raw`; NULL if that is not what `raw` is. */
const struct value *probe_format_read(const struct schema *schema, struct arena *arena,
				      struct bytes raw);
