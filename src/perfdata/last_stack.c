#include "perfdata/last_stack.h"

#include "base/memory.h"

struct last_stack *last_stack_of(struct table *stacks, uint64_t tid)
{
	void **slot = table_slot_number(stacks, tid);

	if (!*slot)
		*slot = NEW(struct last_stack);
	return *slot;
}

void last_stack_replace(struct last_stack *last, const struct stack *stack, size_t shared)
{
	last->frames.count = shared;
	for (size_t i = stack->count - shared; i--;)
		VECTOR_PUSH(&last->frames, stack->frames[i]);
}

void last_stacks_free(struct table *stacks)
{
	TABLE_FOR_EACH(entry, stacks) {
		struct last_stack *last = entry->value;

		vector_free(&last->frames);
		free(last);
	}
	table_free(stacks);
}
