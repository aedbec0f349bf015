/* Events in the Trace Event format, which Perfetto and Chrome open. */
#pragma once

#include "base/writer.h"
#include "event/sink.h"

/* The writer must outlive the sink, whose finish() finishes it. */
struct sink *perfetto_sink_create(struct writer *output);
