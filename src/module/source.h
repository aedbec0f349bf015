/* A module's source files. */
#pragma once

#include "module/module.h"

struct source_file {
	const char *path;     /* where it was found */
	struct strings lines; /* from line 1, with no line ends; Latin-1 is turned into UTF-8 */
};

/*
 * Reads the file that the debug info calls `path`. It is sought in each source directory under
 * ever shorter tails of that path, then where it was compiled, then from debuginfod. The result
 * is the module's.
 */
MUST_CHECK struct error *module_source(struct module *module, const char *path,
				       const struct source_file **source);
