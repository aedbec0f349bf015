/*
 * Puts records in time order. A recorder drains one CPU's ring after another, so a recording is a
 * series of sorted runs. Merging those costs memory for each run, not for each record.
 */
#pragma once

#include "base/vector.h"
#include "perfdata/header.h"
#include "perfdata/input.h"

/* The owner sets the first two members, and zeroes the rest. */
struct order {
	struct block_pool *pool;
	const struct perf_header *header;

	VECTOR(struct run *) heap; /* the run with the earliest record first */
	struct run *growing;
	bool is_taken; /* the caller is looking at the earliest record */
	uint64_t run_count;
	uint64_t last_time;   /* of the record that was added last */
	uint64_t latest_time; /* of all that were added */
};

/* Queues the `size` bytes that begin the input's window. */
void order_add(struct order *order, const struct input *input, size_t size, uint64_t time);

/*
 * Takes the earliest record, unless it is later than `limit`: then `record` is empty. A record is
 * valid until the next call. Take until none is left before adding more.
 */
MUST_CHECK struct error *order_take(struct order *order, uint64_t limit, struct bytes *record);

/* Whether so much is waiting that some of it must go, in order or not. */
bool order_is_full(const struct order *order);

/* Halfway between the earliest and the latest record that wait. */
uint64_t order_middle_time(const struct order *order);

void order_free(struct order *order);
