/* Accounts for every hit, from the kernel's counters. */
#pragma once

#include "live/aggregates.h"
#include "live/kernel_links.h"

/* Call it once the hooks are detached and the ring is drained. */
MUST_CHECK struct error *summary_report(const struct loaded *loaded,
					const struct aggregates *aggregates,
					const struct misses *misses, struct sink *sink,
					struct notifier *notifier);
