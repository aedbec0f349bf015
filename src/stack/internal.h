/*
 * What the tracker's files share.
 *
 * Nearly every frame of a profile has been seen before, so all that is known of an address is
 * worked out once, and kept in a location: its step, and frames that stacks can point to. Where
 * another process has loaded the same code elsewhere, its location copies from that original. In
 * front is a direct-mapped cache, which is all that a known frame costs.
 */
#pragma once

#include "dwarf/lines.h"
#include "stack/kernel_names.h"
#include "unwind/step.h"

struct process {
	int32_t pid;
	uint32_t version; /* of its mappings; no other process has the same */
	bool is_starting; /* it has called exec, and not yet been seen in the new program */
	struct regions space;
};

struct location {
	const struct frame_step *step;
	uint64_t load_bias;
	const struct frame *frames; /* innermost first; NULL until location_name() */
	uint32_t frame_count;
	bool is_interrupted; /* else `address` is a return address */
	uint64_t address;
	struct mapped_file *file;	      /* NULL where nothing is mapped */
	struct module *module;		      /* NULL where none has the address */
	struct location *original;	      /* NULL unless this is a copy */
	const struct jit_function *generated; /* may be NULL */
	const struct source_point *point;     /* what a probe here stands for; may be NULL */
};

struct cached_location {
	uint64_t address;
	uint32_t version;
	bool is_interrupted;
	struct location *location;
};

enum {
	LOCATION_CACHE_BITS = 14
};

struct tracker {
	struct files files;
	struct kernel_names kernel_names;
	struct table processes;
	struct process kernel, unknown_process;
	uint32_t last_version;

	struct frame_steps steps; /* in the files' arena */
	struct table kernel_locations, unmapped_locations, point_locations;
	struct source_frames source_frames;
	struct cached_location cache[1 << LOCATION_CACHE_BITS];

	VECTOR(const struct frame *) frames;
	struct stack stack;
};

/* The process that a stack is of. */
struct subject {
	struct tracker *tracker;
	struct process *process;
	const struct arch *arch; /* may be NULL */
};

/* A process that was never heard of has nothing mapped. */
struct process *tracker_process(struct tracker *tracker, int32_t pid);

struct location *location_find(const struct subject *subject, uint64_t address,
			       bool is_interrupted);

/* Never NULL. A return address into Thumb code has its lowest bit set. */
static inline struct location *location_at(const struct subject *subject, uint64_t address,
					   bool is_interrupted)
{
	uint32_t version = subject->process->version;
	uint64_t hash = (address + version) * UINT64_C(0x9e3779b97f4a7c15);
	struct cached_location *cached =
		&subject->tracker->cache[hash >> (64 - LOCATION_CACHE_BITS)];

	if (cached->address != address || cached->version != version ||
	    cached->is_interrupted != is_interrupted)
		*cached =
			(struct cached_location){ address, version, is_interrupted,
						  location_find(subject, address, is_interrupted) };
	return cached->location;
}

/* The location as `point`, which may be NULL, sees it, if that is where the point is. */
struct location *location_of_point(struct tracker *tracker, struct location *location,
				   const struct source_point *point);

/* Gives the location its frames. */
void location_name(struct tracker *tracker, struct location *location);

/* Whether a call can have left this return address, as far as the code at hand shows. */
static inline bool location_is_return(const struct location *location)
{
	return location->file && location->step->kind != UNWIND_IMPOSSIBLE &&
	       location->step->kind != UNWIND_PLANTED;
}

/*
 * Steps out of a frame that has no rules, if the stack leaves little doubt about how.
 * `callee` is the frame before, or NULL.
 */
bool guess_step(const struct subject *subject, const struct location *location,
		const struct location *callee, struct walk *walk);
