/* Reads notes. Whatever the file holds, what comes out keeps the promises of event/. */
#pragma once

#include "base/text.h"
#include "base/vector.h"
#include "perfdata/note.h"

/* A zeroed decoder is ready. Schemas, shapes and frames live as long as it does. */
struct note_decoder {
	struct arena definitions, scratch;
	VECTOR(const void *) defined[NOTE_FRAME - NOTE_STRING + 1];
	VECTOR(const struct frame *) last_stack; /* outermost first */
	struct text pieces;
	bool is_continued;
};

/* It is valid until the next piece is added. */
struct note {
	enum note_kind kind;
	union {
		uint64_t version;
		struct event event; /* only its schema, values, stack and call */
		struct aggregate aggregate;
		struct summary summary;
	};
};

/*
 * Sets note->kind to 0 unless the piece completes a note of a known kind. Returns false if the note
 * is malformed; later ones then cannot be trusted.
 */
bool note_decode(struct note_decoder *decoder, struct bytes piece, struct note *note);

void note_decoder_free(struct note_decoder *decoder);
