#include "spec/scanner.h"

#include <ctype.h>

#include "base/text.h"
#include "base/utf8.h"

/* What word processors and web pages put in place of what was typed. */
static const struct lookalike {
	const char *character, *name, *cure;
} lookalikes[] = {
	{ "\u201c", "a curly quote", "a straight quote: \"" },
	{ "\u201d", "a curly quote", "a straight quote: \"" },
	{ "\u201e", "a curly quote", "a straight quote: \"" },
	{ "\u2018", "a curly quote", "a straight quote: '" },
	{ "\u2019", "a curly quote", "a straight quote: '" },
	{ "\u2013", "an en dash", "a hyphen: -" },
	{ "\u2014", "an em dash", "a hyphen: -" },
	{ "\u2212", "a minus sign", "a hyphen: -" },
	{ "\u2192", "an arrow", "->" },
	{ "\u00a0", "a no-break space", "an ordinary space" },
	{ "\u202f", "a no-break space", "an ordinary space" },
	{ "\u200b", "a zero-width space", "the probe without it" },
	{ UTF8_BYTE_ORDER_MARK, "a byte-order mark", "the probe without it" },
};

bool is_one_of(char character, const char *set)
{
	return character && strchr(set, character);
}

bool is_space(char character)
{
	return is_one_of(character, " \t\n\r\f\v");
}

bool is_digit(char character)
{
	return character >= '0' && character <= '9';
}

bool is_word_character(char character)
{
	return isalnum((unsigned char)character) || character == '_' || (uint8_t)character >= 0x80;
}

size_t quoted_length(const char *text)
{
	for (size_t i = 1; text[i]; i++) {
		if (text[i] == text[0])
			return i + 1;
		i += text[i] == '\\' && text[i + 1];
	}
	return 0;
}

static struct error *refuse_lookalike(const struct scanner *scanner)
{
	for (size_t i = 0; i < ARRAY_LENGTH(lookalikes); i++) {
		struct span span = { scanner->text, scanner->at,
				     scanner_sees(scanner, lookalikes[i].character) };
		uint32_t code = 0;

		if (!span.length)
			continue;
		utf8_decode(bytes_of(lookalikes[i].character), &code);
		return error_hint(error_at(span, "the probe has %s (%s, U+%04X)",
					   lookalikes[i].name, lookalikes[i].character, code),
				  "type %s", lookalikes[i].cure);
	}
	return NULL;
}

struct error *scanner_start(struct scanner *scanner, struct arena *arena, const char *text)
{
	*scanner = (struct scanner){ .arena = arena, .end = strlen(text) };
	if (scanner->end > SPEC_LENGTH_LIMIT)
		return error_usage("the probe is longer than the limit of %d bytes",
				   SPEC_LENGTH_LIMIT);
	scanner->text = arena_string(arena, text);
	while (scanner->at < scanner->end) {
		const char *next = scanner->text + scanner->at;
		size_t length = *next == '"' ? quoted_length(next) : *next == '\\' ? 2 : 1;

		if ((uint8_t)*next >= 0x80)
			TRY(refuse_lookalike(scanner));
		scanner->at += MAX(length, 1);
	}
	scanner->at = 0;
	scanner_skip_spaces(scanner);
	return NULL;
}

size_t scanner_sees(const struct scanner *scanner, const char *literal)
{
	size_t length = strlen(literal);

	if (length > scanner->end - scanner->at)
		return 0;
	return memcmp(scanner->text + scanner->at, literal, length) == 0 ? length : 0;
}

bool scanner_take(struct scanner *scanner, const char *literal)
{
	size_t length = scanner_sees(scanner, literal);

	scanner->at += length;
	return length > 0;
}

bool scanner_take_word(struct scanner *scanner, const char *word)
{
	return !is_word_character(scanner_peek(scanner, strlen(word))) &&
	       scanner_take(scanner, word);
}

void scanner_skip_spaces(struct scanner *scanner)
{
	while (is_space(scanner_peek(scanner, 0)))
		scanner->at++;
}

size_t scanner_word_length(const struct scanner *scanner)
{
	size_t length = 0;

	while (is_word_character(scanner_peek(scanner, length)))
		length++;
	return length;
}

struct span scanner_span(const struct scanner *scanner, size_t start)
{
	return (struct span){ scanner->text, start, scanner->at - start };
}

char *scanner_copy(const struct scanner *scanner, size_t start)
{
	return arena_substring(scanner->arena, scanner->text + start, scanner->at - start);
}

struct span scanner_next_span(const struct scanner *scanner)
{
	size_t length = scanner_word_length(scanner);

	return (struct span){ scanner->text, scanner->at,
			      length ? length : scanner->at < scanner->end };
}

struct error *scanner_expected(const struct scanner *scanner, const char *what)
{
	struct span span = scanner_next_span(scanner);

	if (!span.length || is_space(scanner->text[span.offset]))
		return error_at(span, "expected %s here", what);
	return error_at(span, "expected %s, not '%.*s'", what, (int)span.length,
			scanner->text + span.offset);
}
