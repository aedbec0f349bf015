/* The time. */
#pragma once

#include <time.h>

#include "base/units.h"

/* In nanoseconds. Events are timed by CLOCK_MONOTONIC. */
static inline uint64_t clock_read(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NANOSECONDS_PER_SECOND + (uint64_t)now.tv_nsec;
}

/* Stops at UINT64_MAX, which is never reached. */
static inline uint64_t clock_later_by(uint64_t time, uint64_t delay)
{
	return time + MIN(delay, UINT64_MAX - time);
}
