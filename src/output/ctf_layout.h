/*
 * CTF has one fixed type for each field, while a value may be present in one event and unavailable
 * in the next. So a value is given the layout that fits it exactly, and an event class is declared
 * for each combination that occurs. Readers then see plain fields wherever a value is plain.
 */
#pragma once

#include "base/table.h"
#include "base/text.h"
#include "base/vector.h"
#include "event/event.h"

struct ctf_layout;

/* A zeroed set is ready. Equal layouts of one set are the same object. */
struct ctf_layouts {
	struct arena arena;
	struct table known;
	VECTOR(const void *) key;
};

/* The layout of all an event's values, as a struct. */
const struct ctf_layout *ctf_layout_of(struct ctf_layouts *layouts, const struct event *event);

/* Appends its type, in CTF's metadata language. */
void ctf_layout_declare(struct text *metadata, const struct ctf_layout *layout);

/* Appends the values that it was made for. */
void ctf_layout_write(struct ctf_layouts *layouts, struct text *out,
		      const struct ctf_layout *layout, const struct event *event);

void ctf_layouts_free(struct ctf_layouts *layouts);

/* A string field. A zero byte, and any that is not UTF-8, becomes \xNN. */
void ctf_write_string(struct text *out, struct bytes string);

/* A string literal of the metadata language. */
void ctf_add_literal(struct text *metadata, const char *string);
