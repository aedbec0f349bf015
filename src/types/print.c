/* Types as text. C writes part of a type before the place of a name, and part after it. */
#include "types/type.h"

#include <inttypes.h>

enum {
	/* Parameter lists can nest without end in malformed debug info. */
	NESTING_LIMIT = 4,
	/* With typeof, sound ones multiply too. No parameter is spelled past this many bytes. */
	LENGTH_LIMIT = 4096,
};

static const char *const keywords[] = {
	[TYPE_ENUM] = "enum",
	[TYPE_STRUCT] = "struct",
	[TYPE_UNION] = "union",
	[TYPE_UNKNOWN] = "unknown",
};

static void print_nested(struct text *text, const struct type *type, unsigned nesting);

/* Whether the type is spelled in terms of its target. Rust and Go name such types themselves. */
static bool is_derived(const struct type *type)
{
	return type->kind == TYPE_QUALIFIED || (type->target && !type->name);
}

static bool is_indirect(const struct type *type)
{
	return type->kind == TYPE_POINTER || type->kind == TYPE_REFERENCE;
}

static bool needs_parentheses(const struct type *type)
{
	return is_indirect(type) && is_derived(type->target) &&
	       (type->target->kind == TYPE_ARRAY || type->target->kind == TYPE_FUNCTION);
}

static void add_word(struct text *text, const char *word)
{
	if (text->length && !strchr("*&( ", text->data[text->length - 1]))
		text_add_char(text, ' ');
	text_add(text, word);
}

static void print_name(struct text *text, const struct type *type)
{
	const char *keyword = type->is_complex ? NULL : keywords[type->kind];

	if (keyword &&
	    (!type->name || (type->language == LANGUAGE_C && type->kind != TYPE_UNKNOWN)))
		add_word(text, keyword);
	add_word(text, type->name ? type->name : "{...}");
}

static void print_prefix(struct text *text, const struct type *type)
{
	const struct type *qualified = type;

	if (!is_derived(type)) {
		print_name(text, type);
		return;
	}
	while (qualified->kind == TYPE_QUALIFIED)
		qualified = qualified->target;
	if (type->kind == TYPE_QUALIFIED && !is_derived(qualified))
		add_word(text, type->name);
	print_prefix(text, type->target);
	if (type->kind == TYPE_QUALIFIED && is_derived(qualified) && is_indirect(qualified))
		add_word(text, type->name);
	if (needs_parentheses(type))
		add_word(text, "(");
	if (is_indirect(type))
		add_word(text, type->kind == TYPE_POINTER ? "*" : "&");
}

static void print_parameters(struct text *text, const struct type *type, unsigned nesting)
{
	const struct type_body *body = type_body(type);
	size_t shown = 0;

	text_add_char(text, '(');
	for (;
	     shown < body->members.count && nesting < NESTING_LIMIT && text->length < LENGTH_LIMIT;
	     shown++) {
		text_add(text, shown ? ", " : "");
		print_nested(text, body->members.items[shown].type, nesting + 1);
	}
	if (shown < body->members.count)
		text_add(text, shown ? ", ..." : "...");
	else if (body->is_variadic && body->members.count)
		text_add(text, ", ...");
	else if (!body->is_variadic && !body->members.count)
		text_add(text, "void");
	text_add_char(text, ')');
}

static void print_nested(struct text *text, const struct type *type, unsigned nesting)
{
	print_prefix(text, type);
	for (; is_derived(type); type = type->target) {
		if (needs_parentheses(type))
			text_add_char(text, ')');
		else if (type->kind == TYPE_FUNCTION)
			print_parameters(text, type, nesting);
		else if (type->kind == TYPE_ARRAY && type->is_declaration)
			text_add(text, "[]");
		else if (type->kind == TYPE_ARRAY)
			text_format(text, "[%" PRIu64 "]", type->count);
	}
}

const char *type_to_string(struct arena *arena, const struct type *type)
{
	AUTO_TEXT struct text text = { 0 };

	print_nested(&text, type, 0);
	return arena_string(arena, text_string(&text));
}
