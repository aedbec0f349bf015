/* Aggregates as tables and histograms. */
#pragma once

#include "base/text.h"
#include "event/event.h"

/* The rows, in their order, with no title. */
void aggregate_text_add(struct text *text, bool color, const struct aggregate *aggregate);
