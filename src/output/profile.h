/* The stacks of a recording, merged into one call tree for each kind of event. */
#pragma once

#include "base/table.h"
#include "base/vector.h"
#include "event/sink.h"

struct profile_function {
	enum function_kind {
		FUNCTION_CODE,
		FUNCTION_INLINED, /* wherever it was seen */
		FUNCTION_KERNEL,
		FUNCTION_EVENT,	 /* the root of a tree */
		FUNCTION_THREAD, /* the level below it */
		FUNCTION_CUT,	 /* stands for the callers that an incomplete stack lacks */
	} kind;
	const char *name;   /* for code with no symbol, its module's in brackets */
	const char *module; /* may be NULL */
};

/* A sample of a counter can stand for any number of its counts: its weight. */
struct cost {
	uint64_t samples, weight;
};

/* Nodes refer to each other by index. Node 0 is the parent of the events, and no node's child. */
struct profile_node {
	uint32_t function, parent, first_child, next_sibling;
	struct cost self;
};

struct profile_options {
	const char *event; /* keep only the events of this name; may be NULL */
	bool names_only;   /* tell apart no modules, no incomplete stacks, and events only from
			      samples */
};

struct profile_event {
	const char *name;
	bool is_sample, is_kept;
};

struct profile {
	struct profile_options options;
	VECTOR(struct profile_function) functions;
	VECTOR(struct profile_node) nodes; /* each after its parent */
	VECTOR(struct profile_event) events;
	uint32_t sample_tree; /* the root of the last kind of sample that was kept, or 0 */

	struct arena arena;
	struct table functions_by_name, trees_by_schema, children;
};

/* A sink that adds each event to the profile, which outlives it. Zero the profile first. */
struct sink *profile_sink_create(struct profile *profile, const struct profile_options *options);

void profile_free(struct profile *profile);

/* Each node's own cost with those of all below it, for the caller to free. */
struct cost *profile_totals(const struct profile *profile);

/*
 * Visits the nodes below `root`, without recursion: each is given once on the way down and once
 * on the way back. Start with `{ .root = root, .node = root }`. False at the end.
 */
struct profile_walk {
	uint32_t root, node, depth;
	bool is_leaving;
};

bool profile_walk_next(const struct profile *profile, struct profile_walk *walk);

static inline const struct profile_function *profile_function_of(const struct profile *profile,
								 uint32_t node)
{
	return &profile->functions.items[profile->nodes.items[node].function];
}
