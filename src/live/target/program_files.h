/* The files that a command will run, found before it does. */
#pragma once

#include "base/vector.h"
#include "live/target/account.h"
#include "object/object.h"

/* The file that execvp() would run for `name`. */
MUST_CHECK struct error *program_find(struct arena *arena, const char *name, const char **path);

/* The ELF file that the kernel loads for `path`: itself, or the interpreter of a script. */
const char *program_executable(struct arena *arena, const char *path);

/*
 * Appends the libraries that the executable's own loader would map at its start, in order. The
 * loader is run as `account`, which may be NULL.
 */
MUST_CHECK struct error *program_libraries(struct arena *arena, const struct object *executable,
					   const struct account *account, struct strings *paths);
