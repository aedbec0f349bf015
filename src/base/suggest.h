/* Finds the names nearest to one that does not exist, for "did you mean". */
#pragma once

#include "base/error.h"

enum {
	SUGGESTION_COUNT = 3,
	SUGGESTION_LENGTH = 128,
};

/* Start with `{ .wanted = name }`. */
struct suggestions {
	const char *wanted;
	struct suggestion {
		char name[SUGGESTION_LENGTH];
		size_t distance;
	} best[SUGGESTION_COUNT];
	size_t count;
};

/* Keeps a copy of `candidate` if it is among the nearest so far. NULL is ignored. */
void suggestions_offer(struct suggestions *suggestions, const char *candidate);

/* Adds the names to the error's hint, if any was near enough, and returns the error. */
struct error *suggestions_hint(const struct suggestions *suggestions, struct error *error);
