/*
 * A glob as a bit-parallel automaton, which a BPF program can run with no branch per byte.
 *
 * Bit N of a state says that the text so far can match the first N elements. A star is no element:
 * it lets the bit before it stay set. The last element is the terminating zero, so after that byte
 * the state is either `accept` or 0.
 */
#pragma once

#include "base/common.h"

enum {
	GLOB_START = 1
};

struct glob {
	struct glob_step {
		uint64_t advance; /* the bits that this byte may move into */
		uint64_t keep;	  /* the bits that survive it */
	} steps[256];
	uint64_t accept;
};

/* False if the pattern has more elements than a state has bits. */
bool glob_compile(const char *pattern, struct glob *glob);

static inline uint64_t glob_step(const struct glob *glob, uint64_t state, uint8_t byte)
{
	return (state << 1 & glob->steps[byte].advance) | (state & glob->steps[byte].keep);
}
