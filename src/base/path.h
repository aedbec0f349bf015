/* Paths, as text. */
#pragma once

#include "base/text.h"

/* Adds `more` as a shell's cd would: an absolute one starts afresh, and `.` and `..` are undone. */
void path_append(struct text *path, const char *more);

/* Whether `tail`, less any leading ./ and ../, is the whole path or its last few components. */
bool path_has_tail(const char *path, const char *tail);

/* What follows the last slash. */
const char *path_base_name(const char *path);
/* All before the last slash, for the caller to free; "." if there is none. */
char *path_directory(const char *path);

/*
 * Where `path` is in a tree that stands for another machine's, for the caller to free. Symbolic
 * links are followed as they would be there, so the result never leaves the root. NULL for a loop.
 */
char *path_under_root(const char *root, const char *path);
