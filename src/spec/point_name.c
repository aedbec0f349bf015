/*
 * Where the name of a function or a file ends, and which of its characters are wildcards.
 *
 * C++, Rust and Go names hold the very characters that perf's syntax gives a meaning to:
 * `a::operator+`, `<T as Display>::fmt`, `main.(*T).Get`. So those characters count only outside
 * brackets and outside an operator's name.
 */
#include "base/text.h"
#include "spec/scanner.h"

/* The name so far, both ways, since a wildcard may yet come. */
struct reader {
	struct scanner *scanner;
	struct text plain, glob;
	bool has_wildcards;
	size_t depth, opened_at; /* of the brackets, and the outermost one's place */
};

/* A spelling comes before any that it starts with. */
static const char *const operator_symbols[] = {
	"<=>", "<<=", ">>=", "->*", "()", "[]", "->", "<<", ">>", "<=", ">=", "==", "!=",
	"&&",  "||",  "++",  "--",  "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "+",
	"-",   "*",   "/",   "%",   "&",  "|",	"^",  "~",  "!",  "=",	"<",  ">",  ",",
};

static void reader_free(struct reader *reader)
{
	text_free(&reader->plain);
	text_free(&reader->glob);
}

static void add_literal(struct reader *reader, size_t length)
{
	for (; length > 0; length--) {
		char character = reader->scanner->text[reader->scanner->at++];

		if (is_one_of(character, "*?[]\\"))
			text_add_char(&reader->glob, '\\');
		text_add_char(&reader->glob, character);
		text_add_char(&reader->plain, character);
	}
}

static void add_wildcard(struct reader *reader, size_t length)
{
	text_add_bytes(&reader->glob, reader->scanner->text + reader->scanner->at, length);
	reader->scanner->at += length;
	reader->has_wildcards = true;
}

static char previous(const struct reader *reader)
{
	return reader->plain.length ? reader->scanner->text[reader->scanner->at - 1] : '\0';
}

/* Passes the rest of a conversion's type, as in `operator unsigned char const*`. */
static void skip_conversion(struct scanner *scanner)
{
	scanner->at += qualified_name_length(scanner);
	for (struct scanner ahead = *scanner;; *scanner = ahead) {
		if (scanner_take(&ahead, "*") || scanner_take(&ahead, "&"))
			continue;
		if (!scanner_take(&ahead, " ") ||
		    (!scanner_take_word(&ahead, "const") && !take_type_keyword(&ahead)))
			return;
	}
}

/* Of `operator+=`, `operator new[]` or `operator bool`, if one is next. */
static size_t operator_length(const struct reader *reader)
{
	struct scanner ahead = *reader->scanner;
	size_t start = ahead.at;

	if (is_word_character(previous(reader)) || !scanner_take_word(&ahead, "operator"))
		return 0;
	if (scanner_sees(&ahead, "%return") || scanner_sees(&ahead, "%timeout"))
		return 0;
	for (size_t i = 0; i < ARRAY_LENGTH(operator_symbols); i++)
		if (scanner_take(&ahead, operator_symbols[i]))
			return ahead.at - start + (scanner_sees(&ahead, " <") > 0);
	if (scanner_take_word(&ahead, " new") || scanner_take_word(&ahead, " delete"))
		scanner_take(&ahead, "[]");
	else if (scanner_take(&ahead, "\"\" ") ||
		 (previous(reader) == ':' && scanner_take(&ahead, " ")))
		skip_conversion(&ahead);
	return ahead.at - start;
}

/* Of the ` const` or ` &&` after a method's parameters. */
static size_t qualifiers_length(const struct reader *reader)
{
	struct scanner ahead = *reader->scanner, reference;

	if (previous(reader) != ')')
		return 0;
	while (scanner_take_word(&ahead, " const") || scanner_take_word(&ahead, " volatile"))
		continue;
	reference = ahead;
	if ((scanner_take(&reference, " &&") || scanner_take(&reference, " &")) &&
	    (reference.at == reference.end || is_one_of(scanner_peek(&reference, 0), " %:@+;")))
		ahead = reference;
	return ahead.at - reader->scanner->at;
}

/* Of `@@VERSION` or `@VERSION`. No source file is named in capitals and digits alone. */
static size_t version_length(const struct scanner *scanner)
{
	const char *version = scanner->text + scanner->at + 1;
	size_t length;

	if (scanner_sees(scanner, "@@"))
		return 2;
	if (!scanner_sees(scanner, "@") || *version < 'A' || *version > 'Z')
		return 0;
	length = strspn(version, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
	if (!memchr(version, '_', length))
		return 0;
	length += strspn(version + length, "0123456789.");
	return is_word_character(version[length]) || version[length] == '/' ? 0 : length + 1;
}

/* Of a glob's [a-z]. The brackets of `f[abi:cxx11]` and of Go's `main.Map[int]` are not one. */
static size_t class_length(struct reader *reader)
{
	const char *start = reader->scanner->text + reader->scanner->at;
	size_t length = strcspn(start, "] \t:.,");

	if (*start != '[' || start[length] != ']' || length == 1)
		return 0;
	if (strchr(text_string(&reader->plain), '.') && !memchr(start, '-', length))
		return 0;
	return length + 1;
}

static size_t wildcard_length(struct reader *reader)
{
	char next = scanner_peek(reader->scanner, 0);

	if (reader->depth == 0)
		return is_one_of(next, "*?") ? 1 : class_length(reader);
	/* Inside brackets a star is a pointer, unless it stands for a whole argument: `f<*>`. */
	return next == '*' && is_one_of(previous(reader), "<([, ") &&
	       is_one_of(scanner_peek(reader->scanner, 1), previous(reader) == '(' ? "," : ">],");
}

static bool ends_name(const struct scanner *scanner)
{
	char next = scanner_peek(scanner, 0), after = scanner_peek(scanner, 1);

	if (next == '+')
		return is_digit(after) || !after || is_space(after);
	if (next == '%') /* Go spells a dot in a package's path as %2e */
		return !is_digit(after);
	return !next || is_space(next) || is_one_of(next, ":;@=");
}

static void follow_brackets(struct reader *reader)
{
	char next = scanner_peek(reader->scanner, 0);

	if (is_one_of(next, "<([{") && reader->depth++ == 0)
		reader->opened_at = reader->scanner->at;
	if (is_one_of(next, ">)]}") && reader->depth > 0)
		reader->depth--;
}

/* Of what belongs to the name whatever its characters are. */
static size_t token_length(const struct reader *reader)
{
	size_t length = operator_length(reader);

	length = length ? length : qualifiers_length(reader);
	length = length ? length : version_length(reader->scanner);
	length = length ? length : scanner_sees(reader->scanner, "::");
	return length ? length : scanner_sees(reader->scanner, "->");
}

static bool take_escape(struct reader *reader)
{
	if (!scanner_peek(reader->scanner, 1) || !scanner_take(reader->scanner, "\\"))
		return false;
	add_literal(reader, 1);
	return true;
}

static struct error *read_function(struct reader *reader)
{
	struct scanner *scanner = reader->scanner;

	while (scanner->at < scanner->end) {
		size_t token = token_length(reader), wildcard = token ? 0 : wildcard_length(reader);

		if (token) {
			add_literal(reader, token);
		} else if (wildcard) {
			add_wildcard(reader, wildcard);
		} else if (reader->depth == 0 && ends_name(scanner)) {
			break;
		} else if (!take_escape(reader)) {
			follow_brackets(reader);
			add_literal(reader, 1);
		}
	}
	/* A glob need not close what it opens: `std::vector<*`. */
	if (reader->depth == 0 ||
	    (reader->has_wildcards && !strchr(text_string(&reader->plain), ' ')))
		return NULL;
	return error_hint(error_at((struct span){ scanner->text, reader->opened_at, 1 },
				   "this '%c' is never closed", scanner->text[reader->opened_at]),
			  "close it, or put a backslash before it");
}

/* What starts as a path cannot be a function, so its spaces are its own until a line follows. */
static struct error *read_file(struct reader *reader)
{
	struct scanner *scanner = reader->scanner;
	const char *path = scanner->text + scanner->at;
	bool keeps_spaces =
		is_path(path) && (path == scanner->text || path[-1] != '@') && strpbrk(path, ":;");

	while (!ends_name(scanner) || (keeps_spaces && scanner_sees(scanner, " ")))
		if (!take_escape(reader))
			add_literal(reader, 1);
	return NULL;
}

static struct error *read_quoted(struct reader *reader)
{
	struct scanner *scanner = reader->scanner;
	size_t end = scanner->at + quoted_length(scanner->text + scanner->at);

	if (end == scanner->at)
		return error_at(scanner_next_span(scanner), "this quote is never closed");
	for (scanner->at++; scanner->at < end - 1;)
		if (!take_escape(reader))
			add_literal(reader, 1);
	scanner->at = end;
	return NULL;
}

static struct error *parse_name(struct scanner *scanner, struct error *(*read)(struct reader *),
				struct point_name *name)
{
	CLEANUP(reader_free) struct reader reader = { .scanner = scanner };
	size_t start = scanner->at;

	TRY(is_one_of(scanner_peek(scanner, 0), "\"'") ? read_quoted(&reader) : read(&reader));
	*name = (struct point_name){
		.text = arena_string(
			scanner->arena,
			text_string(reader.has_wildcards ? &reader.glob : &reader.plain)),
		.has_wildcards = reader.has_wildcards,
		.span = scanner_span(scanner, start),
	};
	return NULL;
}

struct error *parse_function_name(struct scanner *scanner, struct point_name *name)
{
	return parse_name(scanner, read_function, name);
}

struct error *parse_file_name(struct scanner *scanner, struct point_name *name)
{
	return parse_name(scanner, read_file, name);
}

bool is_path(const char *text)
{
	return text[strspn(text, ".")] == '/';
}
