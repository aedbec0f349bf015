/* Events as a profile in pprof's format: a gzipped protocol buffer. */
#pragma once

#include "base/writer.h"
#include "event/environment.h"
#include "event/sink.h"

/* The writer and the environment must outlive the sink, whose finish() finishes the writer. */
struct sink *pprof_sink_create(struct writer *output, const struct environment *environment);
