/*
 * Keeps a tracker current with what the traced processes map. A dummy perf event reports each
 * change. Its file is opened at once, before it can vanish with its process; the tracker hears of
 * it only when the events before it have been unwound.
 */
#pragma once

#include "stack/tracker.h"

struct mappings;

/* `follows` says whether the children of the watched processes are watched too. */
struct mappings *mappings_create(struct tracker *tracker, bool follows, struct notifier *notifier);

/* The tracker must go first, or never unwind again. `mappings` may be NULL. */
void mappings_destroy(struct mappings *mappings);

/*
 * Watches a process and all its threads, or with PERF_RINGS_EVERYONE the whole machine. Where the
 * kernel refuses, this warns, and mappings are read from /proc only as mappings_prepare() needs.
 */
void mappings_watch(struct mappings *mappings, int32_t pid);

/* Has an epoll descriptor report each new change. Call it after the last mappings_watch(). */
void mappings_add_wakeups(const struct mappings *mappings, int epoll);

/* Takes in new changes, and tells the tracker of those up to a CLOCK_MONOTONIC time. */
void mappings_advance(struct mappings *mappings, uint64_t time);

/* The same before unwinding a process that was at `address`, which must then be mapped. */
void mappings_prepare(struct mappings *mappings, uint64_t time, int32_t pid, uint64_t address);
