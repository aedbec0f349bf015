/* Numbers, times, characters and strings. */
#include <ctype.h>
#include <errno.h>
#include <math.h>

#include "base/text.h"
#include "base/units.h"
#include "spec/scanner.h"

/* As far as C's preprocessor would read, so that a bad number is refused whole. */
static void skip_number(struct scanner *scanner)
{
	bool is_hex = scanner_sees(scanner, "0x") || scanner_sees(scanner, "0X");

	for (char last = 0, next; (next = scanner_peek(scanner, 0)); last = next, scanner->at++) {
		bool is_exponent_sign =
			is_one_of(next, "+-") && is_one_of(last, is_hex ? "pP" : "eE");

		if (!is_word_character(next) && next != '.' && !is_exponent_sign)
			return;
	}
}

static bool read_integer_suffix(const char *suffix, struct syntax *syntax)
{
	syntax->is_unsigned = is_one_of(*suffix, "uU");
	suffix += syntax->is_unsigned;
	syntax->long_count = (unsigned)strspn(suffix, "lL");
	suffix += syntax->long_count;
	if (!syntax->is_unsigned && is_one_of(*suffix, "uU")) {
		syntax->is_unsigned = true;
		suffix++;
	}
	return !*suffix && syntax->long_count <= 2;
}

static bool read_integer(const char *word, struct syntax *syntax)
{
	bool is_binary = word[0] == '0' && is_one_of(word[1], "bB") && is_one_of(word[2], "01");
	char *end;

	errno = 0;
	syntax->integer = is_binary ? strtoull(word + 2, &end, 2) : strtoull(word, &end, 0);
	syntax->is_decimal = word[0] != '0' || end == word + 1;
	return !errno && read_integer_suffix(end, syntax);
}

static bool read_float(const char *word, struct syntax *syntax)
{
	char *end;

	if (!strpbrk(word, strpbrk(word, "xX") ? "pP" : ".eE"))
		return false;
	syntax->kind = SYNTAX_FLOAT;
	syntax->real = strtod(word, &end);
	syntax->is_float = is_one_of(*end, "fF");
	if (syntax->is_float)
		syntax->real = strtof(word, NULL);
	return !end[is_one_of(*end, "fFlL")] && isfinite(syntax->real);
}

struct error *parse_number(struct scanner *scanner, struct syntax *syntax)
{
	size_t start = scanner->at;
	const char *word;

	skip_number(scanner);
	word = scanner_copy(scanner, start);
	syntax->kind = SYNTAX_INTEGER;
	if (units_parse_time(word, &syntax->integer)) {
		syntax->is_time = syntax->is_decimal = true;
		return NULL;
	}
	if (read_integer(word, syntax))
		return NULL;
	if (errno == ERANGE && !strchr(word, '.'))
		return error_at(scanner_span(scanner, start), "%s does not fit in 64 bits", word);
	if (read_float(word, syntax))
		return NULL;
	return error_hint(error_at(scanner_span(scanner, start), "'%s' is not a number", word),
			  "numbers are written as in C, and times as 500ns, 5us, 20ms or 1.5s");
}

static size_t read_digits(struct scanner *scanner, unsigned base, size_t most, unsigned *value)
{
	static const char digits[] = "0123456789abcdef";
	size_t count = 0;

	for (*value = 0; count < most; count++, scanner->at++) {
		const char *digit =
			memchr(digits, tolower((uint8_t)scanner_peek(scanner, 0)), base);

		if (!digit)
			break;
		*value = *value * base + (unsigned)(digit - digits);
	}
	return count;
}

/* The position is after the backslash. */
static struct error *read_escape(struct scanner *scanner, struct text *bytes)
{
	static const char letters[] = "abefnrtv\\'\"?", meanings[] = "\a\b\033\f\n\r\t\v\\'\"?";
	size_t start = scanner->at - 1;
	char letter = scanner_peek(scanner, 0);
	unsigned code;

	if (is_one_of(letter, letters)) {
		text_add_char(bytes, meanings[strchr(letters, letter) - letters]);
		scanner->at++;
		return NULL;
	}
	/* These escape a glob's wildcards, and so must reach the glob. */
	if (is_one_of(letter, "*[]")) {
		text_add_char(bytes, '\\');
		return NULL;
	}
	if ((scanner_take(scanner, "x") ? read_digits(scanner, 16, 2, &code)
					: read_digits(scanner, 8, 3, &code)) &&
	    code <= UINT8_MAX) {
		text_add_char(bytes, (char)code);
		return NULL;
	}
	scanner->at = MAX(scanner->at, start + 2);
	return error_hint(error_at(scanner_span(scanner, start), "C has no such escape"),
			  "write \\\\ for a backslash, and \\xNN for any byte");
}

struct error *parse_quoted(struct scanner *scanner, struct syntax *syntax)
{
	size_t start = scanner->at, length = quoted_length(scanner->text + start);
	char quote = scanner->text[start];
	AUTO_TEXT struct text bytes = { 0 };

	if (!length || start + length > scanner->end)
		return error_hint(
			error_at(scanner_next_span(scanner), "this quote is never closed"),
			"end it with %c", quote);
	for (scanner->at++; scanner->at < start + length - 1;) {
		if (scanner_take(scanner, "\\"))
			TRY(read_escape(scanner, &bytes));
		else
			text_add_char(&bytes, scanner->text[scanner->at++]);
	}
	scanner->at = start + length;
	if (quote == '"') {
		syntax->kind = SYNTAX_STRING;
		syntax->name = arena_substring(scanner->arena, bytes.data, bytes.length);
		syntax->length = bytes.length;
		return NULL;
	}
	if (bytes.length != 1)
		return error_hint(error_at(scanner_span(scanner, start),
					   "single quotes hold exactly one byte"),
				  "a string goes in double quotes");
	syntax->kind = SYNTAX_INTEGER;
	syntax->integer = (uint8_t)bytes.data[0];
	syntax->is_character = syntax->is_decimal = true;
	return NULL;
}
