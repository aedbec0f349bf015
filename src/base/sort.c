/* A radix sort of the keys, a byte at a time from the lowest. Each item then moves once. */
#include "base/sort.h"

#include <string.h>

#include "base/memory.h"

struct ticket {
	uint64_t key;
	size_t index;
};

static void sort_by_byte(const struct ticket *from, struct ticket *to, size_t count, unsigned shift)
{
	size_t places[UINT8_MAX + 1] = { 0 }, next = 0;

	for (size_t i = 0; i < count; i++)
		places[(uint8_t)(from[i].key >> shift)]++;
	for (size_t i = 0; i < ARRAY_LENGTH(places); i++) {
		next += places[i];
		places[i] = next - places[i];
	}
	for (size_t i = 0; i < count; i++)
		to[places[(uint8_t)(from[i].key >> shift)]++] = from[i];
}

/* Brings each item to where its ticket is, one cycle of the permutation after another. */
static void move_items(uint8_t *items, size_t item_size, struct ticket *tickets, size_t count)
{
	AUTO_FREE void *held = memory_resize(NULL, 1, item_size);

	for (size_t start = 0; start < count; start++) {
		size_t to = start;

		if (tickets[start].index == start)
			continue;
		memcpy(held, items + start * item_size, item_size);
		for (size_t from; (from = tickets[to].index) != start; to = from) {
			memcpy(items + to * item_size, items + from * item_size, item_size);
			tickets[to].index = to;
		}
		memcpy(items + to * item_size, held, item_size);
		tickets[to].index = to;
	}
}

void sort_by_key(void *items, size_t count, size_t item_size, size_t key_offset,
		 int (*break_tie)(const void *left, const void *right))
{
	AUTO_FREE struct ticket *storage = NULL;
	struct ticket *tickets, *spare;
	uint8_t *bytes = items;
	uint64_t differing = 0;

	if (count < 2)
		return;
	tickets = storage = memory_resize(NULL, count, 2 * sizeof(*storage));
	spare = storage + count;
	for (size_t i = 0; i < count; i++) {
		memcpy(&tickets[i].key, bytes + i * item_size + key_offset, sizeof(uint64_t));
		tickets[i].index = i;
		differing |= tickets[i].key ^ tickets[0].key;
	}
	for (unsigned shift = 0; shift < 64; shift += 8) {
		struct ticket *sorted = spare;

		if (!(uint8_t)(differing >> shift))
			continue;
		sort_by_byte(tickets, sorted, count, shift);
		spare = tickets;
		tickets = sorted;
	}
	move_items(bytes, item_size, tickets, count);
	for (size_t start = 0, end = 1; break_tie && start < count; start = end++) {
		while (end < count && tickets[end].key == tickets[start].key)
			end++;
		if (end - start > 1)
			qsort(bytes + start * item_size, end - start, item_size, break_tie);
	}
}
