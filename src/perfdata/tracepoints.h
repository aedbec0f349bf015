/* The formats of tracepoints and tracefs probes that a recording carries, and decoding by them. */
#pragma once

#include "base/text.h"
#include "event/event.h"

struct tracepoints;

/* Names the addresses that a format prints as functions. */
struct kernel_namer {
	/* The function that holds *address, which it sets to the function's start; or NULL. */
	const char *(*name)(struct kernel_namer *self, uint64_t *address);
};

struct tracepoint {
	const char *name;	    /* "sched:sched_switch" */
	const struct field *fields; /* without the common ones */
	size_t field_count;
};

struct tracepoints *tracepoints_create(void);
void tracepoints_destroy(struct tracepoints *tracepoints);

/* Takes in a recording's tracing data, as far as it is sound. */
void tracepoints_add(struct tracepoints *tracepoints, struct bytes data);

/* NULL if the recording has no usable format with that id, or `tracepoints` is NULL. */
const struct tracepoint *tracepoints_find(struct tracepoints *tracepoints, uint64_t id);

/* A value for each field, which may point into `raw`. What `raw` lacks is unavailable. */
const struct value *tracepoint_decode(const struct tracepoint *tracepoint, struct arena *arena,
				      struct bytes raw);

/*
 * The fields as the kernel would print them, until the next call; NULL where the format's own
 * wording cannot be followed safely.
 */
const char *tracepoint_describe(const struct tracepoint *tracepoint, struct bytes raw,
				struct kernel_namer *namer);
