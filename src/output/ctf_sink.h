/* Events as a trace in the Common Trace Format, version 1.8. */
#pragma once

#include "event/environment.h"
#include "event/sink.h"

/*
 * The folder must be new, empty or an earlier trace of ours. Nothing appears in it, or is replaced,
 * until the sink is finished; `environment` is read only then.
 */
MUST_CHECK struct error *ctf_sink_create(const char *directory,
					 const struct environment *environment, struct sink **sink);
