#include "cli/help.h"

#include <unistd.h>

#include "base/grid.h"
#include "base/terminal.h"
#include "cli/manual.h"

enum {
	PAGE_WIDTH = 80,
	HELP_COLUMN = 26,
};

const struct example help_first_examples[] = {
	{ "Print a function's arguments at each call",
	  "trace 'handle req->path size' -- ./server" },
	{ "Watch a line of a running process, under a condition",
	  "trace 'parser.c:26 tok->kind depth if depth > 2' -p 4711" },
	{ "See how long calls take", "trace 'handle%return do hist($duration)' -p 4711" },
	{ "List the variables that a line offers", "vars -x ./server parser.c:26" },
	{ 0 },
};

static void add_heading(struct writer *page, const char *title)
{
	text_add_char(&page->buffer, '\n');
	terminal_paint(&page->buffer, page->color, INK_STRONG, title);
	text_add(&page->buffer, ":\n");
}

/* Fills lines with the first `size` bytes of `words`. The line so far ends at `indent`. */
static void add_wrapped(struct text *text, const char *words, size_t size, size_t indent)
{
	const char *end = words + size;
	size_t column = indent;

	while (words < end) {
		size_t length = strcspn(words, " \n");

		if (column > indent && column + 1 + length > PAGE_WIDTH) {
			text_add_char(text, '\n');
			text_add_repeated(text, ' ', indent);
			column = indent;
		} else if (column > indent) {
			text_add_char(text, ' ');
			column++;
		}
		text_add_bytes(text, words, length);
		column += length;
		words += length + 1;
	}
	text_add_char(text, '\n');
}

static void add_description(struct text *text, const char *description)
{
	text_add_char(text, '\n');
	while (*description) {
		size_t length = strcspn(description, "\n");

		if (*description == ' ')
			text_format(text, "%.*s\n", (int)length, description);
		else
			add_wrapped(text, description, length, 0);
		description += length + (description[length] == '\n');
	}
}

static void add_examples(struct writer *page, const struct example *examples)
{
	struct text *text = &page->buffer;

	add_heading(page, "Examples");
	for (const struct example *example = examples; example->purpose; example++) {
		terminal_ink(text, page->color, INK_FAINT);
		text_format(text, "  # %s", example->purpose);
		terminal_ink(text, page->color, INK_PLAIN);
		text_format(text, "\n  dwarftap %s\n", example->arguments);
	}
}

static void add_option(struct writer *page, const struct option *option)
{
	struct text *text = &page->buffer;
	size_t start = text->length, width;

	terminal_ink(text, page->color, INK_VARIABLE);
	if (option->letter)
		text_format(text, "  -%c, --%s", option->letter, option->name);
	else
		text_format(text, "      --%s", option->name);
	terminal_ink(text, page->color, INK_PLAIN);
	if (option->argument)
		text_format(text, option->implied ? " [%s]" : " %s", option->argument);
	width = terminal_width(text->data + start, text->length - start);
	if (width + 2 > HELP_COLUMN) {
		text_add_char(text, '\n');
		width = 0;
	}
	text_add_repeated(text, ' ', HELP_COLUMN - width);
	add_wrapped(text, option->help, strlen(option->help), HELP_COLUMN);
}

static void add_options(struct writer *page, const struct option_use *uses)
{
	const char *title = "";

	for (const struct option_use *use = uses; use->group; use++) {
		if (strcmp(title, use->group->title) != 0)
			add_heading(page, use->group->title);
		title = use->group->title;
		for (size_t i = 0; i < use->group->count; i++)
			if (use->group->options[i].help)
				add_option(page, &use->group->options[i]);
	}
}

static void add_command(struct writer *page, const struct command *command)
{
	struct text *text = &page->buffer;

	text_format(text, "dwarftap %s: %s\n", command->name, command->summary);
	add_examples(page, command->examples);
	add_heading(page, "Usage");
	text_format(text, "  dwarftap %s%s", command->name,
		    command->options->group ? " [OPTIONS]" : "");
	if (command->operands)
		text_format(text, " %s", command->operands);
	text_add_char(text, '\n');
	if (command->description)
		add_description(text, command->description);
	add_options(page, command->options);
}

static void add_overview(struct writer *page)
{
	AUTO_GRID struct grid grid = { .indent = 2 };
	struct text *text = &page->buffer;

	text_add(text, "dwarftap: " HELP_TAGLINE "\n");
	add_examples(page, help_first_examples);
	add_heading(page, "Usage");
	text_add(text, "  dwarftap COMMAND [OPTIONS]\n  dwarftap --version\n");
	add_heading(page, "Commands");
	for (size_t i = 0; commands[i]; i++) {
		terminal_paint(grid_cell(&grid), page->color, INK_VARIABLE, commands[i]->name);
		text_add(grid_cell(&grid), commands[i]->summary);
		grid_end_row(&grid);
	}
	grid_print(&grid, text);
	text_add(text, "\n'dwarftap COMMAND --help' shows a command's examples and options.\n");
}

struct error *help_print(const struct command *command, int descriptor)
{
	AUTO_WRITER struct writer *page = writer_from_descriptor(descriptor, "the help");

	if (command)
		add_command(page, command);
	else
		add_overview(page);
	return writer_finish(page);
}

struct help_settings {
	bool man, words;
};

static const struct option form_rows[] = {
	{ 0, "man", NULL, OPTION_FLAG(struct help_settings, man),
	  .help = "Print it as a man page" },
	{ 0, "words", NULL, OPTION_FLAG(struct help_settings, words),
	  .help = "List the commands, or one's options, for a shell's completion" },
};

static const struct option_group form_options = OPTION_GROUP("Other forms", form_rows);

static struct error *run_help(struct invocation *invocation, void *closure)
{
	const struct help_settings *settings = closure;
	const struct command *command = NULL;
	AUTO_WRITER struct writer *output = NULL;

	if (invocation->operands.count)
		TRY(command_find(invocation->operands.items[0], &command));
	if (!settings->man && !settings->words)
		return help_print(command, STDOUT_FILENO);
	TRY(writer_open(NULL, 0, &output));
	(settings->man ? manual_add_page : manual_add_words)(&output->buffer, command);
	return writer_finish(output);
}

const struct command command_help = {
	.name = "help",
	.summary = "Show a command's examples and options",
	.operands = "[COMMAND]",
	.examples = (const struct example[]){ { "Learn how to trace", "help trace" }, { 0 } },
	.options = (const struct option_use[]){ { &form_options, 0 }, { 0 } },
	.maximum_operands = 1,
	.settings_size = sizeof(struct help_settings),
	.run = run_help,
};
