/* The account of every hit, as text. */
#pragma once

#include "base/text.h"
#include "event/event.h"

/* A table of the probes, and then their gaps. */
void summary_text_add(struct text *text, bool color, const struct summary *summary);

/* Only a line for each kind of hit that is missing from the output, with its cure. */
void summary_text_add_gaps(struct text *text, bool color, const struct summary *summary);
