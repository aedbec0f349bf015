/* The executable mappings of one process. Zeroed, it is empty and ready. */
#pragma once

#include "base/vector.h"

struct mapped_file;

struct region {
	struct range range;
	uint64_t file_offset;
	struct mapped_file *file;
};

struct regions {
	VECTOR_OF(struct region); /* ascending, and none overlaps another */
};

/* The new region replaces whatever it covers, as mmap() does. */
void regions_add(struct regions *space, struct region region);

const struct region *regions_find(const struct regions *space, uint64_t address);
