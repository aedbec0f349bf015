#include "spec/name_filter.h"

#include <fnmatch.h>

#include "spec/scanner.h"

/* A glob, or else a list of which all, or one, must accept. */
struct name_filter {
	const char *glob;
	VECTOR(struct name_filter) parts;
	bool needs_all, is_negated;
};

static struct error *parse_list(struct scanner *scanner, bool needs_all, unsigned depth,
				struct name_filter *filter);

static bool take(struct scanner *scanner, const char *sign)
{
	scanner_skip_spaces(scanner);
	return scanner_take(scanner, sign);
}

static void skip_glob(struct scanner *scanner)
{
	for (char next; (next = scanner_peek(scanner, 0)); scanner->at++) {
		if (is_space(next) || is_one_of(next, "!&|()"))
			return;
		/* The ! of a class, as in [!a-z], is the glob's own. */
		if ((next == '\\' && scanner_peek(scanner, 1)) || scanner_sees(scanner, "[!"))
			scanner->at++;
	}
}

static struct error *parse_term(struct scanner *scanner, unsigned depth, struct name_filter *filter)
{
	size_t start;

	while (take(scanner, "!"))
		filter->is_negated = !filter->is_negated;
	if (take(scanner, "(")) {
		if (depth == SPEC_DEPTH_LIMIT)
			return error_at(scanner_next_span(scanner),
					"the filter is deeper than the limit of %d levels",
					SPEC_DEPTH_LIMIT);
		TRY(parse_list(scanner, false, depth + 1, filter));
		return take(scanner, ")") ? NULL : scanner_expected(scanner, "')'");
	}
	start = scanner->at;
	skip_glob(scanner);
	filter->glob = scanner_copy(scanner, start);
	return *filter->glob ? NULL : scanner_expected(scanner, "a name or a glob");
}

/* & binds more tightly than |. */
static struct error *parse_list(struct scanner *scanner, bool needs_all, unsigned depth,
				struct name_filter *filter)
{
	filter->needs_all = needs_all;
	do {
		struct name_filter *part =
			ARENA_PUSH(scanner->arena, &filter->parts, (struct name_filter){ 0 });

		TRY(needs_all ? parse_term(scanner, depth, part)
			      : parse_list(scanner, true, depth, part));
	} while (take(scanner, needs_all ? "&" : "|"));
	return NULL;
}

struct error *name_filter_parse(struct arena *arena, const char *text,
				const struct name_filter **filter)
{
	struct name_filter *root = ARENA_NEW(arena, struct name_filter);
	struct scanner scanner;

	*filter = root;
	TRY(scanner_start(&scanner, arena, text));
	TRY(parse_list(&scanner, false, 0, root));
	return scanner.at < scanner.end ? scanner_expected(&scanner, "'&' or '|'") : NULL;
}

static bool matches(const struct name_filter *filter, const char *const *names, size_t count)
{
	if (filter->glob) {
		for (size_t i = 0; i < count; i++)
			if (fnmatch(filter->glob, names[i], 0) == 0)
				return true;
		return false;
	}
	FOR_EACH(part, &filter->parts)
		if (name_filter_accepts(part, names, count) != filter->needs_all)
			return !filter->needs_all;
	return filter->needs_all;
}

bool name_filter_accepts(const struct name_filter *filter, const char *const *names, size_t count)
{
	return matches(filter, names, count) != filter->is_negated;
}
