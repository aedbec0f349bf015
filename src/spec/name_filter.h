/* perf's filters of names: globs joined by !, & and |, with parentheses. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

struct name_filter;

/* The result lives in the arena. */
MUST_CHECK struct error *name_filter_parse(struct arena *arena, const char *text,
					   const struct name_filter **filter);

/* The names are those of one thing: a glob matches if it matches any. */
bool name_filter_accepts(const struct name_filter *filter, const char *const *names, size_t count);
