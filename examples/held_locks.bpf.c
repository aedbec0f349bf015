/*
 * Reports a mutex that has been held for LIMIT_MS, while it still is. The key is its address.
 *
 *	dwarftap trace --bpf held_locks.bpf.c --clang-opt -DLIMIT_MS=50 -p 4711
 *
 * Waiting on a condition variable releases its mutex unseen, and so counts as holding it.
 */
#include <dwarftap.bpf.h>

#ifndef LIMIT_MS
#define LIMIT_MS 100
#endif

SEC("held=libc!pthread_mutex_lock%return mutex $retval")
int on_lock(void *ctx, int err, void *mutex, int result)
{
	if (!err && result == 0)
		dwarftap_timeout_arm(ctx, mutex, LIMIT_MS * 1000000UL);
	return 0;
}

SEC("released=libc!pthread_mutex_unlock mutex")
int on_unlock(void *ctx, int err, void *mutex)
{
	dwarftap_timeout_cancel(ctx, mutex);
	return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
