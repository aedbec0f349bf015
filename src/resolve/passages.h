/* Stretches of source, a function's or a whole file's, and which of their lines have code. */
#pragma once

#include "resolve/matches.h"

struct passage {
	const char *file;	    /* as the debug info has it */
	const char *function;	    /* NULL for a whole file */
	unsigned first_line;	    /* where the function is declared; 1 for a file */
	VECTOR(unsigned) lines;	    /* those that can be probed, in order; never none */
	VECTOR(uint64_t) functions; /* an address in each function that has some of its code */
};

struct passages {
	VECTOR_OF(struct passage);
};

/* These append to a vector in `arena`. The module must have debug info. */

/* One for each place in the source that some of the copies come from. */
void passages_of_functions(struct arena *arena, struct module *module,
			   const struct matches *matches, struct passages *passages);

/* One for each file whose path ends with `tail`. `functions` has only those near these lines. */
void passages_of_file(struct arena *arena, struct module *module, const char *tail,
		      struct range lines, struct passages *passages);

bool passage_has_line(const struct passage *passage, uint64_t line);
