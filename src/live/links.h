/* The breakpoints. Each lasts as long as its descriptor, so even `kill -9` removes them all. */
#pragma once

#include "live/loaded.h"

struct links {
	const struct loaded *loaded;
	const struct kernel_features *features;
	struct notifier *notifier;
	VECTOR(int) descriptors;
};

/* Attaches every program to all threads of one process, and to no other. */
MUST_CHECK struct error *links_attach(struct links *links, int32_t pid);

/* Returns once no program is running any longer. */
void links_close(struct links *links);
