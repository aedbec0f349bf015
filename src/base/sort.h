/* Sorting by address, for the tables that every start-up builds, where qsort() is too slow. */
#pragma once

#include "base/vector.h"

/*
 * Sorts a vector by a uint64_t member. Items with equal keys are ordered by `break_tie`, which is
 * as for qsort(), or keep their order if it is NULL.
 */
#define VECTOR_SORT_BY(vector, member, break_tie)                                                  \
	({                                                                                         \
		_Static_assert(sizeof((vector)->items->member) == sizeof(uint64_t), "not a key");  \
		sort_by_key((vector)->items, (vector)->count, sizeof(*(vector)->items),            \
			    offsetof(__typeof__(*(vector)->items), member), break_tie);            \
	})

void sort_by_key(void *items, size_t count, size_t item_size, size_t key_offset,
		 int (*break_tie)(const void *left, const void *right));
