/* Accounts for every hit, from the kernel's counters. */
#pragma once

#include "live/attach/kernel_links.h"
#include "live/events/aggregates.h"
#include "live/events/sampler.h"

/* Call it once the hooks are detached and the ring is drained. `sampler` may be NULL. */
MUST_CHECK struct error *summary_report(const struct loaded *loaded,
					const struct aggregates *aggregates,
					const struct misses *misses, const struct sampler *sampler,
					struct sink *sink, struct notifier *notifier);
