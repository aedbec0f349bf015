/* Recorded events in the layout of perf script, which many other tools read. */
#pragma once

#include "base/writer.h"
#include "event/sink.h"

/* What -F has done to the columns. Zero leaves perf's choice. */
struct script_columns {
	bool is_chosen;
	/* A bit for each column, for samples and then for tracepoints. */
	unsigned added[2], removed[2];
};

/* Applies one argument of -F: "comm,tid,time", "+pid,-dso" or "trace:comm,trace". */
MUST_CHECK struct error *script_columns_choose(struct script_columns *columns, const char *list);

/* Whether any event will show its source line. */
bool script_columns_have_lines(const struct script_columns *columns);

struct script_sink_options {
	struct script_columns columns;
	bool nanoseconds;
	/*
	 * Gets what perf's layout has no place for: aggregates, the summary and, unless columns
	 * were chosen, the events of dwarftap's own probes. It must write to the same output.
	 */
	struct sink *probes;
};

/* The writer and `probes` must outlive the sink, whose finish() finishes `probes`. */
struct sink *script_sink_create(struct writer *output, const struct script_sink_options *options);
