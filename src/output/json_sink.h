/* Events as JSON Lines. docs/output.md describes the records. */
#pragma once

#include "base/json.h"
#include "base/writer.h"
#include "event/sink.h"

/*
 * The writers must outlive the sink, whose finish() finishes `output`. Hits that are missing from
 * the output are also told, in words, to `messages`, which may be NULL.
 */
struct sink *json_sink_create(struct writer *output, struct writer *messages);

/* One value, as the sink spells it. */
void json_value(struct json *json, const struct value *value);
