/* Splits a command line into options and operands. */
#include "cli/options.h"

#include <string.h>

#include "base/memory.h"
#include "base/suggest.h"

struct parser {
	struct arena *arena;
	const struct option_use *uses;
	char *const *next;
	char *settings;
	struct operands *operands;
	bool allows_prefixes;
};

struct match {
	const struct option *option;
	void *value;
};

/* By `name` if that is set, else by `letter`. */
static struct match find_option(const struct parser *parser, char letter, const char *name)
{
	for (const struct option_use *use = parser->uses; use->group; use++) {
		for (size_t i = 0; i < use->group->count; i++) {
			const struct option *option = &use->group->options[i];

			if (name ? strcmp(option->name, name) == 0 : option->letter == letter)
				return (struct match){ option, parser->settings + use->offset +
								       option->offset };
		}
	}
	return (struct match){ 0 };
}

/* The one option whose name starts with `prefix`, if there is exactly one. */
static struct match complete_option(const struct parser *parser, const char *prefix)
{
	const char *name = NULL;

	for (const struct option_use *use = parser->uses; use->group; use++) {
		for (size_t i = 0; i < use->group->count; i++) {
			if (!string_starts_with(use->group->options[i].name, prefix))
				continue;
			if (name)
				return (struct match){ 0 };
			name = use->group->options[i].name;
		}
	}
	return name ? find_option(parser, 0, name) : (struct match){ 0 };
}

static struct error *unknown_option(const struct parser *parser, const char *typed)
{
	struct suggestions near = { .wanted = typed + strspn(typed, "-") };
	struct error *error = error_usage("there is no option '%s'", typed);

	suggestions_offer(&near, "help");
	for (const struct option_use *use = parser->uses; use->group; use++)
		for (size_t i = 0; i < use->group->count; i++)
			if (use->group->options[i].help)
				suggestions_offer(&near, use->group->options[i].name);
	return near.count ? error_hint(error, "did you mean '--%s'?", near.best[0].name) : error;
}

static bool looks_like_option(const char *word)
{
	return word[0] == '-' && word[1] != '\0';
}

/* `text` is the argument that came in the same word, or NULL. */
static struct error *apply(struct parser *parser, struct match match, const char *typed,
			   const char *text)
{
	const struct option *option = match.option;
	const char *next = *parser->next;

	if (text && !option->argument)
		return error_usage("%s takes no argument", typed);
	if (!text && option->implied && (!next || looks_like_option(next)))
		text = option->implied;
	if (!text && option->argument) {
		if (!next || strcmp(next, "--") == 0)
			return error_usage("%s needs an argument: %s", typed, option->argument);
		text = *parser->next++;
	}
	return error_context(option->parse(parser->arena, option, text, match.value), "%s", typed);
}

static struct error *parse_long(struct parser *parser, const char *word)
{
	const char *equals = strchr(word, '=');
	const char *typed =
		equals ? arena_substring(parser->arena, word, (size_t)(equals - word)) : word;
	struct match match = find_option(parser, 0, typed + 2);

	if (!match.option && parser->allows_prefixes)
		match = complete_option(parser, typed + 2);
	if (match.option)
		return apply(parser, match, typed, equals ? equals + 1 : NULL);
	if (strcmp(word, "--help") != 0)
		return unknown_option(parser, typed);
	parser->operands->wants_help = true;
	return NULL;
}

static struct error *parse_letters(struct parser *parser, const char *word)
{
	if (word[2] && find_option(parser, 0, word + 1).option)
		return error_hint(error_usage("there is no option '%s'", word),
				  "did you mean '-%s'?", word);
	for (const char *letter = word + 1; *letter; letter++) {
		struct match match = find_option(parser, *letter, NULL);
		const char typed[] = { '-', *letter, '\0' };

		if (!match.option && *letter != 'h')
			return unknown_option(parser, letter == word + 1 ? word : typed);
		if (!match.option)
			parser->operands->wants_help = true;
		else if (match.option->argument)
			return apply(parser, match, typed, letter[1] ? letter + 1 : NULL);
		else
			TRY(apply(parser, match, typed, NULL));
	}
	return NULL;
}

struct error *options_parse(struct arena *arena, const struct option_use *uses,
			    bool allows_prefixes, char *const *arguments, void *settings,
			    struct operands *operands)
{
	struct parser parser = { arena, uses, arguments, settings, operands, allows_prefixes };

	*operands = (struct operands){ 0 };
	while (*parser.next && !operands->wants_help && !operands->after_dashes) {
		const char *word = *parser.next++;

		if (strcmp(word, "--") == 0)
			operands->after_dashes = parser.next;
		else if (!looks_like_option(word))
			ARENA_PUSH(arena, &operands->words, word);
		else
			TRY(word[1] == '-' ? parse_long(&parser, word)
					   : parse_letters(&parser, word));
	}
	return NULL;
}
