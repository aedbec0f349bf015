/*
 * Growable arrays. A zeroed vector is empty and ready. One vector grows either on the heap, with
 * VECTOR_PUSH(), and is freed; or in an arena, with ARENA_PUSH(), and is not.
 */
#pragma once

#include <stdlib.h>

#include "base/arena.h"

/* The members of a vector, for one that needs a name: `struct ranges` below is one. */
#define VECTOR_OF(type)                                                                            \
	__typeof__(type) *items;                                                                   \
	size_t count, capacity

#define VECTOR(type)                                                                               \
	struct {                                                                                   \
		VECTOR_OF(type);                                                                   \
	}

/* Appends an item, and gives its address. */
#define VECTOR_PUSH(vector, ...) ARENA_PUSH(NULL, vector, __VA_ARGS__)

#define ARENA_PUSH(arena, vector, ...)                                                             \
	({                                                                                         \
		__typeof__(vector) pushed_to = (vector);                                           \
		__typeof__(*pushed_to->items) pushed_item = (__VA_ARGS__);                         \
		if (pushed_to->count == pushed_to->capacity)                                       \
			pushed_to->items = vector_grow(arena, pushed_to->items,                    \
						       &pushed_to->capacity, sizeof(pushed_item)); \
		pushed_to->items[pushed_to->count] = pushed_item;                                  \
		&pushed_to->items[pushed_to->count++];                                             \
	})

/* Declares `item`, a pointer to each element in turn. The vector must not grow meanwhile. */
#define FOR_EACH(item, vector)                                                                     \
	for (__typeof__(*(vector)->items) *item = (vector)->items;                                 \
	     item && item < (vector)->items + (vector)->count; item++)

#define VECTOR_SORT(vector, compare)                                                               \
	((vector)->count > 1                                                                       \
		 ? qsort((vector)->items, (vector)->count, sizeof(*(vector)->items), compare)      \
		 : (void)0)

/*
 * In a sorted vector, how many items `is_before` holds for: the index of the first for which it
 * does not. It is an expression over `item`, a pointer that the macro declares.
 */
#define VECTOR_SEEK(vector, item, is_before)                                                       \
	({                                                                                         \
		size_t sought_low = 0, sought_high = (vector)->count;                              \
		while (sought_low < sought_high) {                                                 \
			size_t sought_middle = sought_low + (sought_high - sought_low) / 2;        \
			__typeof__(*(vector)->items) *item = &(vector)->items[sought_middle];      \
			if (is_before)                                                             \
				sought_low = sought_middle + 1;                                    \
			else                                                                       \
				sought_high = sought_middle;                                       \
		}                                                                                  \
		sought_low;                                                                        \
	})

void *vector_grow(struct arena *arena, void *items, size_t *capacity, size_t item_size)
	__attribute__((returns_nonnull));

/* Frees a heap vector of any type, and leaves it empty. */
void vector_free(void *vector);
#define AUTO_VECTOR CLEANUP(vector_free)

struct ranges {
	VECTOR_OF(struct range);
};

static inline bool ranges_contain(const struct ranges *ranges, uint64_t address)
{
	FOR_EACH(range, ranges)
		if (range_contains(*range, address))
			return true;
	return false;
}

struct strings {
	VECTOR_OF(const char *);
};

struct pids {
	VECTOR_OF(int32_t);
};
