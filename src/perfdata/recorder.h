/*
 * Events as a perf.data. Each is a sample record that perf can read, after a note from which
 * dwarftap restores it exactly. Events must come in time order.
 */
#pragma once

#include "event/sink.h"
#include "perfdata/container.h"
#include "stack/tracker.h"

struct recorder_options {
	struct container_options container;
	struct tracker *tracker; /* knows the mappings of each event's process at that event */
	uint64_t frequency;	 /* of the samples, if there are any */
};

/* The writer and the tracker must outlive the sink, whose finish() finishes the writer. */
MUST_CHECK struct error *
recorder_create(struct writer *output, const struct recorder_options *options, struct sink **sink);
