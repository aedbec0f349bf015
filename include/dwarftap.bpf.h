/* SPDX-License-Identifier: MIT */
/*
 * For BPF programs that `dwarftap --bpf` runs. It needs no other header, and may come before or
 * after those of libbpf and the kernel. Compile with `clang -target bpf -O2 -g`.
 *
 *	SEC("slow=handle%return req->id $duration")
 *	int slow(void *ctx, int err, long id, unsigned long duration)
 *	{
 *		return !err && duration > 20000000;
 *	}
 *
 * Bit N of `err` is set where argument N, from 0, could not be fetched; that argument is then 0.
 */
#ifndef DWARFTAP_BPF_H
#define DWARFTAP_BPF_H

#ifndef SEC
#define SEC(name) __attribute__((section(name), used))
#endif

/* The kernel has no such helpers: dwarftap puts its own code where they are called. */
#define DWARFTAP_CALL(ctx, number, first, second, third)                                           \
	({                                                                                         \
		(void)(ctx);                                                                       \
		((long (*)(unsigned long, unsigned long, unsigned long))(0x44540000L + (number)))( \
			(unsigned long)(first), (unsigned long)(second), (unsigned long)(third));  \
	})

/* The section's argument `index`, from 0, as a long. This reaches those past the third. */
#define dwarftap_argument(ctx, index) DWARFTAP_CALL(ctx, 0, index, 0, 0)

/*
 * Emits an event with the section's name, whose values are the members of the struct that `value`
 * points to. It gives 0, or a negative number if the event was lost.
 */
#define dwarftap_emit(ctx, value)                                                                  \
	DWARFTAP_CALL(ctx, 1, value, sizeof(*(value)),                                             \
		      __builtin_btf_type_id(*(__typeof__(*(value)) *)0, 0))

/* `record -F` keeps the thread's samples only between these, as between --from and --to. */
#define dwarftap_window_open(ctx) ((void)DWARFTAP_CALL(ctx, 2, 0, 0, 0))
#define dwarftap_window_close(ctx) ((void)DWARFTAP_CALL(ctx, 3, 0, 0, 0))

/*
 * Emits the event NAME__timeout after `nanoseconds`, unless the same process first cancels the same
 * `key`, in any section. The key is any number, such as a request's address or the thread's id.
 */
#define dwarftap_timeout_arm(ctx, key, nanoseconds)                                                \
	((void)DWARFTAP_CALL(ctx, 4, key, nanoseconds, 0))
#define dwarftap_timeout_cancel(ctx, key) ((void)DWARFTAP_CALL(ctx, 5, key, 0, 0))

#endif
