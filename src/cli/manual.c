#include "cli/manual.h"

#include "cli/help.h"

static void add_escaped(struct text *text, const char *string, size_t length)
{
	static const char *const escapes[128] = {
		['\\'] = "\\e",	 ['-'] = "\\-",	  ['\''] = "\\(aq",
		['`'] = "\\(ga", ['~'] = "\\(ti", ['^'] = "\\(ha",
	};

	if (length && *string == '.')
		text_add(text, "\\&");
	for (const uint8_t *next = (const uint8_t *)string; length > 0; next++, length--) {
		if (*next < ARRAY_LENGTH(escapes) && escapes[*next])
			text_add(text, escapes[*next]);
		else
			text_add_char(text, (char)*next);
	}
}

/* `before` and `after` are roff. */
static void add_between(struct text *text, const char *before, const char *string,
			const char *after)
{
	text_add(text, before);
	add_escaped(text, string, strlen(string));
	text_add(text, after);
}

/* As in --help, a line that starts with a space keeps its layout. */
static void add_description(struct text *text, const char *description)
{
	bool is_verbatim = false;

	text_add(text, ".SH DESCRIPTION\n");
	while (*description) {
		size_t length = strcspn(description, "\n");

		if (length && is_verbatim != (*description == ' '))
			text_add(text, is_verbatim ? ".EE\n" : ".EX\n");
		is_verbatim = length ? *description == ' ' : is_verbatim;
		add_escaped(text, description, length);
		text_add(text, length ? "\n" : ".sp\n");
		description += length + (description[length] == '\n');
	}
	text_add(text, is_verbatim ? ".EE\n" : "");
}

static void add_examples(struct text *text, const struct example *examples)
{
	text_add(text, ".SH EXAMPLES\n");
	for (const struct example *example = examples; example->purpose; example++) {
		add_between(text, ".PP\n", example->purpose, ":\n");
		add_between(text, ".IP\n.EX\ndwarftap ", example->arguments, "\n.EE\n");
	}
}

static void add_option(struct text *text, const struct option *option)
{
	text_add(text, ".TP\n");
	if (option->letter)
		text_format(text, "\\fB\\-%c\\fR, ", option->letter);
	add_between(text, "\\fB\\-\\-", option->name, "\\fR");
	if (option->argument)
		add_between(text, option->implied ? " [\\fI" : " \\fI", option->argument,
			    option->implied ? "\\fR]" : "\\fR");
	add_between(text, "\n", option->help, "\n");
}

static void add_options(struct text *text, const struct option_use *uses)
{
	const char *title = "";

	text_add(text, uses->group ? ".SH OPTIONS\n" : "");
	for (const struct option_use *use = uses; use->group; use++) {
		if (strcmp(title, use->group->title) != 0)
			add_between(text, ".SS ", use->group->title, "\n");
		title = use->group->title;
		for (size_t i = 0; i < use->group->count; i++)
			if (use->group->options[i].help)
				add_option(text, &use->group->options[i]);
	}
}

static void add_command_page(struct text *text, const struct command *command)
{
	add_between(text, ".TH dwarftap\\-", command->name,
		    " 1 \"\" \"dwarftap " DWARFTAP_VERSION "\"\n");
	add_between(text, ".SH NAME\ndwarftap\\-", command->name, " \\- ");
	add_between(text, "", command->summary, "\n");
	add_between(text, ".SH SYNOPSIS\n.B dwarftap ", command->name, "\n[OPTIONS] ");
	add_between(text, "", command->operands ? command->operands : "", "\n");
	if (command->description)
		add_description(text, command->description);
	add_options(text, command->options);
	add_examples(text, command->examples);
	text_add(text, ".SH SEE ALSO\n.BR dwarftap (1)\n");
}

static void add_main_page(struct text *text)
{
	text_add(text, ".TH dwarftap 1 \"\" \"dwarftap " DWARFTAP_VERSION "\"\n"
		       ".SH NAME\ndwarftap \\- " HELP_TAGLINE "\n"
		       ".SH SYNOPSIS\n.B dwarftap\nCOMMAND [OPTIONS]\n");
	add_description(
		text,
		"dwarftap finds functions, lines and variables through DWARF or BTF, compiles "
		"their fetching and filtering to eBPF, and prints typed values and whole call "
		"stacks. The target is neither rebuilt nor stopped. It also reads and writes "
		"perf.data, from any architecture that it knows.");
	text_add(text, ".SH COMMANDS\n");
	for (size_t i = 0; commands[i]; i++) {
		add_between(text, ".TP\n.BR dwarftap\\-", commands[i]->name, " (1)\n");
		add_between(text, "", commands[i]->summary, "\n");
	}
	add_examples(text, help_first_examples);
	text_add(text, ".SH EXIT STATUS\n"
		       "That of a command that was started, or 128 plus the signal that killed it; "
		       "else 0. A wrong command line or probe gives 2, and any other failure 1.\n"
		       ".SH ENVIRONMENT\n"
		       ".TP\n.B DEBUGINFOD_URLS\nServers to fetch debug files and sources from\n"
		       ".TP\n.B NO_COLOR\nIf not empty, turns colour off\n"
		       ".SH SEE ALSO\nThe manual, installed as share/doc/dwarftap/README.md\n");
}

void manual_add_page(struct text *text, const struct command *command)
{
	if (command)
		add_command_page(text, command);
	else
		add_main_page(text);
}

static void add_option_words(struct text *text, const struct option *option)
{
	const char *argument = option->argument && !option->implied ? option->argument : "-";

	if (option->letter)
		text_format(text, "-%c\t%s\t%s\n", option->letter, argument, option->help);
	text_format(text, "--%s\t%s\t%s\n", option->name, argument, option->help);
}

void manual_add_words(struct text *text, const struct command *command)
{
	for (size_t i = 0; !command && commands[i]; i++)
		text_format(text, "%s\t-\t%s\n", commands[i]->name, commands[i]->summary);
	for (const struct option_use *use = command ? command->options : NULL; use && use->group;
	     use++)
		for (size_t i = 0; i < use->group->count; i++)
			if (use->group->options[i].help)
				add_option_words(text, &use->group->options[i]);
}
