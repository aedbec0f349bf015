#include "base/suggest.h"

#include <ctype.h>

#include "base/text.h"

static bool same_letter(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, replacements and swaps of neighbours. Case is free. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	size_t rows[3][SUGGESTION_LENGTH];

	for (size_t j = 0; j <= b_length; j++)
		rows[0][j] = j;
	for (size_t i = 1; i <= a_length; i++) {
		size_t *row = rows[i % 3], *above = rows[(i + 2) % 3],
		       *two_above = rows[(i + 1) % 3];

		row[0] = i;
		for (size_t j = 1; j <= b_length; j++) {
			row[j] = MIN(above[j], row[j - 1]) + 1;
			row[j] = MIN(row[j], above[j - 1] + !same_letter(a[i - 1], b[j - 1]));
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				row[j] = MIN(row[j], two_above[j - 2] + 1);
		}
	}
	return rows[a_length % 3][b_length];
}

/* SIZE_MAX for a name too far away. One that merely contains the word ranks after any typo. */
static size_t distance(const char *wanted, const char *candidate)
{
	size_t wanted_length = strlen(wanted), length = strlen(candidate);
	size_t allowed = wanted_length / 3 + 1;

	if (length >= SUGGESTION_LENGTH || strcmp(wanted, candidate) == 0)
		return SIZE_MAX;
	if (length + allowed >= wanted_length && wanted_length + allowed >= length) {
		size_t edits = edit_distance(wanted, wanted_length, candidate, length);

		if (edits <= allowed && edits < MAX(wanted_length, length))
			return edits;
	}
	if (wanted_length >= 3 && strcasestr(candidate, wanted))
		return allowed + length - wanted_length;
	return SIZE_MAX;
}

void suggestions_offer(struct suggestions *suggestions, const char *candidate)
{
	struct suggestion *best = suggestions->best;
	size_t found = candidate ? distance(suggestions->wanted, candidate) : SIZE_MAX;
	size_t place = 0;

	if (found == SIZE_MAX)
		return;
	for (; place < suggestions->count && best[place].distance <= found; place++)
		if (strcmp(best[place].name, candidate) == 0)
			return;
	if (place == SUGGESTION_COUNT)
		return;
	memmove(&best[place + 1], &best[place], (SUGGESTION_COUNT - place - 1) * sizeof(*best));
	memcpy(best[place].name, candidate, strlen(candidate) + 1);
	best[place].distance = found;
	suggestions->count = MIN(suggestions->count + 1, SUGGESTION_COUNT);
}

struct error *suggestions_hint(const struct suggestions *suggestions, struct error *error)
{
	AUTO_TEXT struct text names = { 0 };

	for (size_t i = 0; i < suggestions->count; i++) {
		if (i > 0)
			text_add(&names, i + 1 < suggestions->count ? ", " : " or ");
		text_format(&names, "'%s'", suggestions->best[i].name);
	}
	return names.length ? error_hint(error, "did you mean %s?", text_string(&names)) : error;
}
