/*
 * Room for a section that inflates to hundreds of megabytes, of which a probe needs little. It is
 * a temporary file with no name, so that the kernel can take back whatever is not being read, as
 * it can of a section that was never compressed.
 */
#pragma once

#include <pthread.h>

#include "base/common.h"

/* For munmap() to free. NULL if there is no room in $TMPDIR or, without that, in /var/tmp. */
uint8_t *spill_map(size_t size);

/* Lets the pages of two mapped files leave the process while one is inflated into the other. */
struct spill_trimmer {
	struct bytes input, output;
	pthread_t thread;
	bool is_running;
};

void spill_trimmer_start(struct spill_trimmer *trimmer);
void spill_trimmer_stop(struct spill_trimmer *trimmer);

/* Lets pages of a mapped file leave the process. They come back if they are read again. */
void pages_release(struct bytes bytes);
