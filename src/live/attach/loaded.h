/* A compilation's maps and programs, in the kernel. Nothing is pinned, so nothing outlives us. */
#pragma once

#include "live/kernel/features.h"

struct loaded {
	const struct compilation *compilation;
	VECTOR(int) maps;     /* by number; -1 for one that is not needed */
	VECTOR(int) programs; /* in the compilation's order */
};

/* Close it even after an error. */
MUST_CHECK struct error *loaded_open(struct loaded *loaded, const struct compilation *compilation,
				     const struct kernel_features *features);
void loaded_close(struct loaded *loaded);

/* Starts or stops every hook at one instant. */
void loaded_enable(const struct loaded *loaded, bool enabled);

/* Adds the counters of a plan or a call, over all CPUs, to `totals`. */
void loaded_add_counters(const struct loaded *loaded, uint32_t id, uint64_t totals[COUNTER_COUNT]);

/* Visits a copy of each entry of a hash map, which programs may be changing meanwhile. */
typedef void map_visitor(void *closure, const void *key, const void *value);
MUST_CHECK struct error *loaded_visit_map(const struct loaded *loaded, unsigned map,
					  map_visitor *visit, void *closure);
