#include "base/vector.h"

#include <string.h>

#include "base/memory.h"

void *vector_grow(struct arena *arena, void *items, size_t *capacity, size_t item_size)
{
	size_t used = *capacity * item_size;
	void *grown;

	*capacity = MAX(*capacity * 2, 4);
	if (!arena)
		return memory_resize(items, *capacity, item_size);
	grown = arena_allocate(arena, *capacity, item_size);
	return used ? memcpy(grown, items, used) : grown;
}

void vector_free(void *vector)
{
	VECTOR(char) any;

	memcpy(&any, vector, sizeof(any));
	free(any.items);
	memset(vector, 0, sizeof(any));
}
