#include "perfdata/probe_format.h"

#include <stdlib.h>

#include "base/emit.h"
#include "base/real.h"
#include "base/table.h"

enum {
	FIELD_LIMIT = 64, /* each has a bit in the field that says which are unavailable */
	NAME_LIMIT = 48,
	LABEL_LIMIT = 96,
	/* The common fields, the probe's address and those bits come first. */
	UNAVAILABLE_OFFSET = 16,
	FIRST_OFFSET = 24,
	FIELD_SIZE = 8,	   /* of each, though a string's place takes only half */
	STRING_SPARE = 64, /* room that is kept for each later field's text */
};

enum presentation {
	SHOW_NOTHING,
	SHOW_SIGNED,
	SHOW_UNSIGNED,
	SHOW_HEX,
	SHOW_STRING,
	SHOW_FLOAT, /* as a string, since perf has no such type */
};

static enum presentation presentation_of(const struct shape *shape)
{
	if (shape->kind == SHAPE_STRING)
		return SHOW_STRING;
	if (shape->kind > SHAPE_POINTER || shape->size > 8)
		return SHOW_NOTHING;
	if (shape->kind == SHAPE_FLOAT)
		return shape->size >= 4 ? SHOW_FLOAT : SHOW_NOTHING;
	if (shape->kind == SHAPE_POINTER || shape->style == STYLE_HEX)
		return SHOW_HEX;
	return shape->is_signed ? SHOW_SIGNED : SHOW_UNSIGNED;
}

/* The three parts of a format that each field adds to. */
struct format_parts {
	struct text *declarations;
	struct text wording, arguments;
	struct table names;
};

static void declare(struct text *format, const char *type, const char *name, size_t offset,
		    size_t size, bool is_signed)
{
	text_format(format, "\tfield:%s %s;\toffset:%zu;\tsize:%zu;\tsigned:%d;\n", type, name,
		    offset, size, is_signed);
}

static char *claim_name(struct format_parts *parts, const char *label, size_t index)
{
	struct text name = { 0 };

	text_add_identifier(&name, label);
	name.length = MIN(name.length, NAME_LIMIT);
	if (strchr("0123456789_", name.data[0]) || strncmp(text_string(&name), "common_", 7) == 0) {
		name.length = 0;
		text_format(&name, "arg%zu", index + 1);
	}
	while (table_get_string(&parts->names, text_string(&name)))
		text_format(&name, "_%zu", index + 1);
	*table_slot_string(&parts->names, text_string(&name)) = parts;
	return text_take(&name);
}

/* The expression as it was typed, less what a format's parser would misread. */
static void add_label(struct text *wording, const char *label)
{
	text_add_char(wording, ' ');
	for (size_t i = 0; label[i] && i < LABEL_LIMIT; i++) {
		bool is_plain = label[i] >= ' ' && label[i] <= '~' && !strchr("\"\\%", label[i]);

		text_add_char(wording, is_plain ? label[i] : '_');
	}
	text_add_char(wording, '=');
}

/*
 * A number that is unavailable must not be shown as 0. It is stored as 0, which with a precision of
 * 0 prints as nothing, and that leaves only the word before it.
 */
static void add_number(struct format_parts *parts, const char *name, size_t index,
		       enum presentation presentation)
{
	static const char *const conversions[] = {
		[SHOW_SIGNED] = "lld",
		[SHOW_UNSIGNED] = "llu",
		[SHOW_HEX] = "llx",
	};
	bool is_signed = presentation == SHOW_SIGNED;

	declare(parts->declarations, is_signed ? "s64" : "u64", name,
		FIRST_OFFSET + index * FIELD_SIZE, FIELD_SIZE, is_signed);
	text_format(&parts->wording, "%%s%%.*%s", conversions[presentation]);
	text_format(&parts->arguments,
		    ", (REC->__unavailable & %#llx) ? \"(unavailable)\" : \"%s\""
		    ", (REC->__unavailable & %#llx) ? 0 : 1, REC->%s",
		    1ULL << index, presentation == SHOW_HEX ? "0x" : "", 1ULL << index, name);
}

static void add_field(struct format_parts *parts, const struct field *field, size_t index)
{
	enum presentation presentation = presentation_of(field->shape);
	char *name = claim_name(parts, field->name, index);

	add_label(&parts->wording, field->name);
	if (presentation < SHOW_STRING) {
		add_number(parts, name, index, presentation);
	} else {
		declare(parts->declarations, "__data_loc char[]", name,
			FIRST_OFFSET + index * FIELD_SIZE, 4, true);
		text_add(&parts->wording, presentation == SHOW_STRING ? "\\\"%s\\\"" : "%s");
		text_format(&parts->arguments, ", __get_str(%s)", name);
	}
	free(name);
}

void probe_format_add(struct text *format, const struct schema *schema, const char *name,
		      uint16_t id)
{
	struct format_parts parts = { .declarations = format };

	text_format(format, "name: %s\nID: %u\nformat:\n", name, id);
	declare(format, "unsigned short", "common_type", 0, 2, false);
	declare(format, "unsigned char", "common_flags", 2, 1, false);
	declare(format, "unsigned char", "common_preempt_count", 3, 1, false);
	declare(format, "int", "common_pid", 4, 4, true);
	text_add_char(format, '\n');
	declare(format, "unsigned long", "__probe_ip", 8, 8, false);
	declare(format, "u64", "__unavailable", UNAVAILABLE_OFFSET, 8, false);
	for (size_t i = 0, shown = 0; i < schema->field_count && shown < FIELD_LIMIT; i++)
		if (presentation_of(schema->fields[i].shape) != SHOW_NOTHING)
			add_field(&parts, &schema->fields[i], shown++);
	text_format(format, "\nprint fmt: \"(%%lx)%s\", REC->__probe_ip%s\n",
		    text_string(&parts.wording), text_string(&parts.arguments));
	text_free(&parts.wording);
	text_free(&parts.arguments);
	table_free(&parts.names);
}

static void add_text(struct text *out, const struct value *value, bool is_known, size_t room)
{
	if (!is_known) {
		text_add(out, "(unavailable)");
	} else if (value->state == VALUE_NULL) {
		text_add(out, "(null)");
	} else if (value->shape->kind == SHAPE_FLOAT) {
		real_add(out, real_decode(value->shape->size == 4 ? &real_single : &real_double,
					  value->low));
	} else {
		text_add_bytes(out, value->string.data, MIN(value->string.size, room));
		if (value->state == VALUE_TRUNCATED || value->string.size > room)
			text_add(out, "...");
	}
	text_add_char(out, 0);
}

/* What a field's place holds: its number, or where it has appended its text. */
static uint64_t encode(struct text *out, size_t start, const struct value *value,
		       enum presentation presentation, bool is_known)
{
	size_t offset = out->length - start,
	       room = PROBE_RAW_SIZE_LIMIT - FIELD_LIMIT * STRING_SPARE;

	if (presentation >= SHOW_STRING) {
		add_text(out, value, is_known, room - MIN(room, offset));
		return (out->length - start - offset) << 16 | offset;
	}
	if (!is_known || value->state == VALUE_NULL)
		return 0;
	return presentation == SHOW_HEX ? zero_extend(value->low, 8 * value->shape->size)
					: value->low;
}

void probe_format_add_raw(struct text *out, const struct event *event, uint16_t id)
{
	const struct schema *schema = event->schema;
	size_t start = out->length, count = 0;
	uint64_t unavailable = 0;

	for (size_t i = 0; i < schema->field_count && count < FIELD_LIMIT; i++)
		count += presentation_of(schema->fields[i].shape) != SHOW_NOTHING;
	emit_u32(out, id);
	emit_u32(out, event->tid);
	emit_u64(out, event->address);
	text_add_repeated(out, 0, sizeof(unavailable) + count * FIELD_SIZE);
	for (size_t i = 0, shown = 0; shown < count; i++) {
		enum presentation presentation = presentation_of(schema->fields[i].shape);
		const struct value *value = &event->values[i];
		bool is_known = value->state != VALUE_UNAVAILABLE &&
				presentation_of(value->shape) == presentation;

		if (presentation == SHOW_NOTHING)
			continue;
		unavailable |= (uint64_t)!is_known << shown;
		emit_over(out, start + FIRST_OFFSET + shown++ * FIELD_SIZE,
			  encode(out, start, value, presentation, is_known), FIELD_SIZE);
	}
	emit_over(out, start + UNAVAILABLE_OFFSET, unavailable, sizeof(unavailable));
}
