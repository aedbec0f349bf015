#include "base/search.h"

#include <string.h>

#include "base/sort.h"

enum {
	OVERLAP_LIMIT = 16
};

typedef uint8_t byte_block __attribute__((vector_size(16)));
typedef uint64_t word_block __attribute__((vector_size(16)));

/* Not zero in each lane where both bytes of a pair, `distance` apart, are as wanted. */
static word_block find_pair(const uint8_t *at, size_t distance, uint8_t first, uint8_t second)
{
	byte_block here, there;

	memcpy(&here, at, sizeof(here));
	memcpy(&there, at + distance, sizeof(there));
	return (word_block)((here == first) & (there == second));
}

const uint8_t *bytes_find(struct bytes haystack, const void *needle, size_t size)
{
	const size_t block = sizeof(byte_block), stride = 4 * block, middle = (size - 1) / 2;
	const uint8_t first = *(const uint8_t *)needle, second = ((const uint8_t *)needle)[middle];
	size_t offset = 0;

	for (; haystack.size - offset >= stride + size; offset += stride) {
		const uint8_t *at = haystack.data + offset, *found;
		word_block hits = find_pair(at, middle, first, second) |
				  find_pair(at + block, middle, first, second) |
				  find_pair(at + 2 * block, middle, first, second) |
				  find_pair(at + 3 * block, middle, first, second);

		if (!(hits[0] | hits[1]))
			continue;
		for (found = at; (found = memchr(found, first, (size_t)(at + stride - found)));
		     found++)
			if (found[middle] == second && memcmp(found, needle, size) == 0)
				return found;
	}
	if (haystack.size - offset < size)
		return NULL;
	return memmem(haystack.data + offset, haystack.size - offset, needle, size);
}

static int compare_values(const void *left, const void *right)
{
	const struct indexed_range *a = left, *b = right;

	return COMPARE(b->value, a->value);
}

void range_index_sort(struct range_index *index)
{
	VECTOR_SORT_BY(index, range.start, compare_values);
}

const struct indexed_range *range_index_find(const struct range_index *index, uint64_t address)
{
	size_t low = VECTOR_SEEK(index, entry, entry->range.start <= address);

	for (size_t i = low; i-- > 0 && low - i <= OVERLAP_LIMIT;)
		if (range_contains(index->items[i].range, address))
			return &index->items[i];
	return NULL;
}
