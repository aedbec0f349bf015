/* Accounts for every hit, from the kernel's counters. */
#pragma once

#include "live/aggregates.h"
#include "live/kernel_links.h"
#include "live/sampler.h"

/* Call it once the hooks are detached and the ring is drained. `sampler` may be NULL. */
MUST_CHECK struct error *summary_report(const struct loaded *loaded,
					const struct aggregates *aggregates,
					const struct misses *misses, const struct sampler *sampler,
					struct sink *sink, struct notifier *notifier);
