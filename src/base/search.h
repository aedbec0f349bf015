/* Searching memory, and sorted ranges. */
#pragma once

#include "base/vector.h"

/* As memmem(), for a needle that is not empty, and several times faster for a short one. */
const uint8_t *bytes_find(struct bytes haystack, const void *needle, size_t size);

struct indexed_range {
	struct range range;
	uint64_t value;
};

/* Ranges of addresses, each with a value. Push them, sort once, then look addresses up. */
struct range_index {
	VECTOR_OF(struct indexed_range);
};

void range_index_sort(struct range_index *index);

/* The range around an address that starts last, or NULL. Ranges may overlap a few others. */
const struct indexed_range *range_index_find(const struct range_index *index, uint64_t address);
