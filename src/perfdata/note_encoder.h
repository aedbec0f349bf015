/* Writes notes. Whatever a note refers to is defined by another just before its first use. */
#pragma once

#include "base/table.h"
#include "base/text.h"
#include "base/vector.h"
#include "event/event.h"

/* The owner sets `records`, to which whole records are appended, and zeroes the rest. */
struct note_encoder {
	struct text *records;
	struct table strings, shapes, schemas, frames; /* to their numbers */
	VECTOR(const struct frame *) last_stack;
	struct text body;
};

void note_encode_format(struct note_encoder *encoder);

/*
 * All that the event's sample record, which must follow, cannot say. Returns how many of the
 * stack's outermost frames are those of the last stack.
 */
size_t note_encode_event(struct note_encoder *encoder, const struct event *event);

void note_encode_aggregate(struct note_encoder *encoder, const struct aggregate *aggregate);
void note_encode_summary(struct note_encoder *encoder, const struct summary *summary);
void note_encode_end(struct note_encoder *encoder);

void note_encoder_free(struct note_encoder *encoder);
