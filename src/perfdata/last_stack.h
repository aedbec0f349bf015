/* A thread's stack differs little from its last, so a note has only the frames that are new. */
#pragma once

#include "base/table.h"
#include "base/vector.h"
#include "event/stack.h"

struct last_stack {
	uint64_t time;
	VECTOR(const struct frame *)
	frames; /* outermost first, so that those shared need not move */
};

/* That of a thread which is new to the table is empty. */
struct last_stack *last_stack_of(struct table *stacks, uint64_t tid);

/* The `shared` outermost frames of `stack` are there already. */
void last_stack_replace(struct last_stack *last, const struct stack *stack, size_t shared);

void last_stacks_free(struct table *stacks);
