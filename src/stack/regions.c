#include "stack/regions.h"

#include <string.h>

/* The index of the first region that ends after an address. */
static size_t first_ending_after(const struct regions *space, uint64_t address)
{
	return VECTOR_SEEK(space, region, region->range.end <= address);
}

/* Puts `count` regions in place of those from `first` up to `end`. */
static void splice(struct regions *space, size_t first, size_t end, const struct region *regions,
		   size_t count)
{
	size_t tail = space->count - end;

	while (space->count < first + count + tail)
		VECTOR_PUSH(space, (struct region){ 0 });
	memmove(space->items + first + count, space->items + end, tail * sizeof(*regions));
	memcpy(space->items + first, regions, count * sizeof(*regions));
	space->count = first + count + tail;
}

void regions_add(struct regions *space, struct region region)
{
	size_t first = first_ending_after(space, region.range.start), end = first, count = 0;
	struct region pieces[3];

	if (region.range.end <= region.range.start)
		return;
	while (end < space->count && space->items[end].range.start < region.range.end)
		end++;
	if (first < end && space->items[first].range.start < region.range.start) {
		pieces[count] = space->items[first];
		pieces[count++].range.end = region.range.start;
	}
	pieces[count++] = region;
	if (first < end && space->items[end - 1].range.end > region.range.end) {
		pieces[count] = space->items[end - 1];
		pieces[count].file_offset += region.range.end - pieces[count].range.start;
		pieces[count++].range.start = region.range.end;
	}
	splice(space, first, end, pieces, count);
}

const struct region *regions_find(const struct regions *space, uint64_t address)
{
	size_t index = first_ending_after(space, address);

	return index < space->count && space->items[index].range.start <= address
		       ? &space->items[index]
		       : NULL;
}
