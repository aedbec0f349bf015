/* Events as JSON Lines. docs/output.md describes the records. */
#pragma once

#include "base/json.h"
#include "base/writer.h"
#include "event/sink.h"

/* The writer must outlive the sink, whose finish() finishes it. */
struct sink *json_sink_create(struct writer *output);

/* One value, as the sink spells it. */
void json_value(struct json *json, const struct value *value);
