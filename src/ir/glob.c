#include "ir/glob.h"

#include <string.h>

static uint8_t take_character(const char **pattern)
{
	if ((*pattern)[0] == '\\' && (*pattern)[1])
		++*pattern;
	return (uint8_t) * (*pattern)++;
}

/* Reads a bracket expression. One that is never closed is not one, and consumes nothing. */
static bool take_set(const char **pattern, bool members[256])
{
	const char *next = *pattern + 1;
	bool negated = *next == '!' || *next == '^';
	bool listed[256] = { 0 };

	next += negated;
	do {
		unsigned first, last;

		if (!*next)
			return false;
		first = last = take_character(&next);
		if (next[0] == '-' && next[1] && next[1] != ']') {
			next++;
			last = take_character(&next);
		}
		for (unsigned byte = first; byte <= last; byte++)
			listed[byte] = true;
	} while (*next != ']');
	for (unsigned byte = 0; byte < 256; byte++)
		members[byte] = listed[byte] != negated;
	*pattern = next + 1;
	return true;
}

static void take_element(const char **pattern, bool members[256])
{
	memset(members, **pattern == '?', 256);
	if (**pattern != '[' || !take_set(pattern, members))
		members[take_character(pattern)] = true;
}

bool glob_compile(const char *pattern, struct glob *glob)
{
	uint64_t bit = GLOB_START, stars = 0;

	*glob = (struct glob){ 0 };
	while (*pattern) {
		bool members[256];

		if (*pattern == '*') {
			stars |= bit;
			pattern++;
			continue;
		}
		bit <<= 1;
		if (bit >> 63)
			return false;
		take_element(&pattern, members);
		for (unsigned byte = 1; byte < 256; byte++)
			glob->steps[byte].advance |= members[byte] ? bit : 0;
	}
	glob->accept = bit << 1;
	glob->steps[0] = (struct glob_step){ .advance = glob->accept, .keep = glob->accept };
	for (unsigned byte = 1; byte < 256; byte++) {
		glob->steps[byte].keep = stars | glob->accept;
		/* After a final star anything matches, so the end need not be awaited. */
		if (stars & bit)
			glob->steps[byte].advance |= glob->accept;
	}
	return true;
}
