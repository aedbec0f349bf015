/* Schemas and values for the events that another recorder wrote. */
#pragma once

#include "perfdata/event_header.h"
#include "perfdata/header.h"
#include "perfdata/tracepoints.h"

/* How the samples of one recorded event become events. */
struct event_type {
	struct schema schema;
	const struct tracepoint *tracepoint;
	bool has_raw_bytes;    /* its one field is data that the recording has no format for */
	bool has_event_header; /* each event has more fields than the format says */
};

/* The owner sets the first three members, and zeroes the rest. */
struct event_types {
	const struct perf_header *header;
	const char *name; /* of the recording */
	struct notifier *notifier;
	struct arena arena;
	struct table by_index;
	struct event_headers event_headers;
};

const struct event_type *event_types_find(struct event_types *types,
					  const struct recorded_event *event);
void event_types_free(struct event_types *types);

/* Gives the event its schema and its values, which live in `arena` and in `raw`. */
void event_types_decode(struct event_types *types, const struct event_type *type,
			struct arena *arena, struct bytes raw, struct event *event);
