/* Gives each sample of a recording its stack. */
#pragma once

#include "perfdata/record.h"
#include "replay/replay.h"

struct addresses {
	VECTOR_OF(uint64_t);
};

/* The owner sets `options`, and zeroes the rest. A stack is valid until the next is asked for. */
struct sample_stacks {
	const struct replay_options *options;
	struct addresses kernel_chain, user_chain;
	VECTOR(const struct frame *) frames;
	struct stack stack;
};

/* Whether the event's samples carry more than the one address. */
bool sample_has_stack(const struct perf_attribute *attribute);

/* `kernel` is the architecture of the recording, or NULL. */
const struct stack *sample_stacks_unwind(struct sample_stacks *stacks,
					 const struct perf_attribute *attribute,
					 const struct perf_record *record,
					 const struct arch *kernel);

/* A stack that was named while recording, with whatever the files at hand can add to it. */
const struct stack *sample_stacks_improve(struct sample_stacks *stacks, int32_t pid,
					  const struct stack *recorded);

void sample_stacks_free(struct sample_stacks *stacks);
