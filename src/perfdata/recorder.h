/*
 * Events as a perf.data. Each is a sample record that perf can read, after a note with whatever
 * more dwarftap needs to restore it exactly. A reader keeps the events in the order in which they
 * came.
 */
#pragma once

#include "event/sink.h"
#include "perfdata/side_band.h"

struct recorder_options {
	struct container_options container;
	struct mapping_source *mappings;
	struct sink *observer; /* is given the summary too */
	uint64_t frequency;    /* of the samples, if there are any */
};

/* The writer, and what the options point to, must outlive the sink, whose finish() finishes the
 * writer. */
MUST_CHECK struct error *
recorder_create(struct writer *output, const struct recorder_options *options, struct sink **sink);
