/* A profile as a table, as JSON Lines, as folded stacks, and as a flame graph. */
#pragma once

#include "base/writer.h"
#include "output/profile.h"

struct profile_table_options {
	enum profile_order {
		PROFILE_BY_SELF,
		PROFILE_BY_TOTAL,
	} order;
	uint64_t row_limit; /* for each event; 0 for none */
	bool json;
};

MUST_CHECK struct error *profile_write_table(const struct profile *profile,
					     const struct profile_table_options *options,
					     struct writer *writer);

/*
 * "comm;outermost;...;innermost SAMPLES". Other events are counted only if there are no samples.
 * The profile must have been made with `names_only`.
 */
MUST_CHECK struct error *profile_write_folded(const struct profile *profile, struct writer *writer);

/* One HTML page that needs no other file. */
MUST_CHECK struct error *profile_write_flame_graph(const struct profile *profile, const char *title,
						   const char *subtitle, struct writer *writer);
