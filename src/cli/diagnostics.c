#include "cli/diagnostics.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/terminal.h"
#include "base/utf8.h"

#define ERASE_LINE "\r\033[K"

enum {
	/* How many bytes of a long probe are shown on either side of the word, and of the word. */
	EXCERPT_REACH = 100
};

/* In one write, so that it is not mixed with a traced command's own messages. */
static void print(const struct text *text)
{
	descriptor_write(STDERR_FILENO, text->data, text->length);
}

/* Later lines are indented by `indent`. */
static void add_lines(struct text *text, const char *lines, size_t indent)
{
	for (;;) {
		size_t length = strcspn(lines, "\n");

		terminal_add_bytes(text, (struct bytes){ (const uint8_t *)lines, length });
		text_add_char(text, '\n');
		if (!lines[length] || !lines[length + 1])
			return;
		lines += length + 1;
		text_add_repeated(text, ' ', indent);
	}
}

static void add_message(struct text *text, bool color, enum ink ink, const char *label,
			const char *message)
{
	text_add(text, "dwarftap: ");
	if (label) {
		terminal_paint(text, color, ink, label);
		text_add_char(text, ' ');
	}
	add_lines(text, message, 2);
}

/* Adds source[start, end) with each tab as one space, and returns the columns that it took. */
static size_t add_excerpt_part(struct text *text, const char *source, size_t start, size_t end)
{
	AUTO_TEXT struct text part = { 0 };
	size_t before = text->length;

	for (size_t i = start; i < end; i++)
		text_add_char(&part, (char)(strchr("\t\n", source[i]) ? ' ' : source[i]));
	terminal_add(text, text_string(&part));
	return terminal_width(text->data + before, text->length - before);
}

/* The start of the character at `offset`. */
static size_t boundary(const char *source, size_t offset)
{
	return utf8_drop_partial((struct bytes){ (const uint8_t *)source, offset }).size;
}

static void add_excerpt(struct text *text, bool color, struct span span)
{
	size_t size = strlen(span.source), start = MIN(span.offset, size);
	size_t end = boundary(span.source, MIN(start + MIN(span.length, EXCERPT_REACH), size));
	size_t first = boundary(span.source, start - MIN(start, EXCERPT_REACH));
	size_t last =
		end + EXCERPT_REACH < size ? boundary(span.source, end + EXCERPT_REACH) : size;
	const char *margin = first ? "    ..." : "    ";
	size_t column = strlen(margin), width;

	text_add(text, margin);
	column += add_excerpt_part(text, span.source, first, start);
	terminal_ink(text, color, INK_ERROR);
	width = add_excerpt_part(text, span.source, start, end);
	terminal_ink(text, color, INK_PLAIN);
	add_excerpt_part(text, span.source, MAX(start, end), last);
	text_add(text, last < size ? "...\n" : "\n");

	text_add_repeated(text, ' ', column);
	terminal_ink(text, color, INK_ERROR);
	text_add_repeated(text, '^', MAX(width, 1));
	terminal_ink(text, color, INK_PLAIN);
	text_add_char(text, '\n');
}

int diagnostics_report(struct error *error)
{
	static const char hint_label[] = "  hint: ";
	bool color = terminal_wants_color(STDERR_FILENO, COLOR_AUTO);
	AUTO_TEXT struct text text = { 0 };
	int status;

	if (!error)
		return EXIT_SUCCESS;
	add_message(&text, color, INK_ERROR, "error:", error->message);
	if (error->span.source)
		add_excerpt(&text, color, error->span);
	if (error->hint) {
		terminal_paint(&text, color, INK_HINT, hint_label);
		add_lines(&text, error->hint, strlen(hint_label));
	}
	print(&text);
	status = error->kind == ERROR_USAGE ? EXIT_USAGE : EXIT_FAILURE;
	error_free(error);
	return status;
}

/* A line that wrapped could not be erased. */
static void add_progress(struct text *text, const char *message, unsigned columns)
{
	size_t start = text->length;

	terminal_add(text, message);
	text->length = start + boundary(text->data + start, MIN(text->length - start, columns - 1));
}

static void print_notice(struct notifier *self, enum notice_kind kind, const char *message)
{
	struct diagnostics *diagnostics = CONTAINER_OF(self, struct diagnostics, notifier);
	AUTO_TEXT struct text text = { 0 };
	unsigned columns = kind == NOTICE_PROGRESS ? terminal_columns(STDERR_FILENO) : 0;

	if (diagnostics->shows_progress)
		text_add(&text, ERASE_LINE);
	diagnostics->shows_progress = columns && *message;
	if (diagnostics->shows_progress)
		add_progress(&text, message, columns);
	else if (kind != NOTICE_PROGRESS)
		add_message(&text, terminal_wants_color(STDERR_FILENO, COLOR_AUTO), INK_WARNING,
			    kind == NOTICE_WARNING ? "warning:" : NULL, message);
	print(&text);
}

struct diagnostics diagnostics_create(void)
{
	return (struct diagnostics){ .notifier.notify = print_notice };
}
