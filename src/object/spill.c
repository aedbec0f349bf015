#include "object/spill.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/file.h"

enum {
	TRIM_INTERVAL_NANOSECONDS = 40 * 1000 * 1000
};

uint8_t *spill_map(size_t size)
{
	AUTO_CLOSE int file = -1;
	struct rlimit limit;
	void *map;

	/* Passing the file-size limit raises a signal, as does a full disk under a mapping. */
	if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < size)
		return NULL;
	file = descriptor_open_temporary("/var/tmp");
	if (file < 0 || fallocate(file, 0, 0, (off_t)size) != 0)
		return NULL;
	map = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	return map == MAP_FAILED ? NULL : map;
}

void pages_release(struct bytes bytes)
{
	uintptr_t into_page = (uintptr_t)bytes.data % (uintptr_t)getpagesize();

	if (bytes.size)
		madvise((void *)(bytes.data - into_page), bytes.size + into_page, MADV_DONTNEED);
}

/* libdeflate is twice as fast as any inflater that works piece by piece, but cannot be paused. */
static void *trim(void *closure)
{
	const struct spill_trimmer *trimmer = closure;

	while (nanosleep(&(struct timespec){ .tv_nsec = TRIM_INTERVAL_NANOSECONDS }, NULL) == 0 &&
	       __atomic_load_n(&trimmer->is_running, __ATOMIC_RELAXED)) {
		pages_release(trimmer->input);
		pages_release(trimmer->output);
	}
	return NULL;
}

void spill_trimmer_start(struct spill_trimmer *trimmer)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	trimmer->is_running = true;
	if (pthread_create(&trimmer->thread, NULL, trim, trimmer) != 0)
		trimmer->is_running = false;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void spill_trimmer_stop(struct spill_trimmer *trimmer)
{
	if (!__atomic_exchange_n(&trimmer->is_running, false, __ATOMIC_RELAXED))
		return;
	pthread_join(trimmer->thread, NULL);
	pages_release(trimmer->output);
}
