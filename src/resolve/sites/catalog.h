/* The functions and markers of a module, by names that can be pasted into a probe. */
#pragma once

#include "resolve/sites/site.h"

struct catalog_entry {
	const char *name;  /* as in the source, with parameters if it is overloaded */
	const char *point; /* the same, quoted if it must be */
	uint64_t address;  /* of its first out-of-line copy, or of the marker */
	size_t copies, inlined_copies;
	const struct marker *marker; /* NULL for a function */
	bool is_tracepoint;
};

struct catalog {
	VECTOR_OF(struct catalog_entry);
};

/*
 * Appends what a point's name, or glob, and file match to a vector in `arena`: the functions by
 * name, then the markers. A glob for functions matches markers too, as %PROVIDER:NAME.
 */
void catalog_list(struct arena *arena, struct module *module, const struct point_spec *point,
		  bool no_inlines, struct catalog *catalog);
