/* From a sample record to its stack. */
#pragma once

#include "perfdata/record.h"
#include "stack/tracker.h"

struct addresses {
	VECTOR_OF(uint64_t);
};

/* The owner sets `tracker`, and zeroes the rest. A stack is valid until the tracker's next. */
struct sample_unwinder {
	struct tracker *tracker;
	struct addresses kernel_chain, user_chain;
};

/* Whether the event's samples carry more than the one address. */
bool sample_has_stack(const struct perf_attribute *attribute);

/* `kernel` is the architecture of the machine that took the sample, or NULL. */
const struct stack *sample_unwind(struct sample_unwinder *unwinder,
				  const struct perf_attribute *attribute,
				  const struct perf_record *record, const struct arch *kernel);

/* The frames of the sample's own address alone. */
const struct stack *sample_locate(struct sample_unwinder *unwinder,
				  const struct perf_record *record, const struct arch *kernel);

/* The addresses of a stack that was named elsewhere, as this tracker names them. */
const struct stack *sample_rename(struct sample_unwinder *unwinder, int32_t pid,
				  struct stack stack);

void sample_unwinder_free(struct sample_unwinder *unwinder);
