/* Chooses among all the sources of unwinding rules for one address. */
#pragma once

#include "object/symbols.h"
#include "unwind/frame_table.h"
#include "unwind/step.h"

struct frame_step_query {
	struct object *object;
	struct frame_table *frames;
	/* At link time. A return address into Thumb code has its lowest bit set. */
	uint64_t address;
	bool is_interrupted;
	const struct symbol *symbol; /* around the instruction, or the call; may be NULL */
};

/* What the step points to lives in `steps`. */
struct frame_step frame_step_describe(const struct frame_step_query *query,
				      struct frame_steps *steps);
