/*
 * Reports each allocation that is larger than any before it, and counts all of them by size.
 *
 *	dwarftap trace -g --bpf largest_allocations.bpf.c -- ./server
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct size_class {
	__u64 up_to;
};

struct totals {
	__u64 calls, bytes;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 64);
	__type(key, struct size_class);
	__type(value, struct totals);
} sizes SEC(".maps");

__u64 largest;

SEC("largest=libc!malloc bytes")
int on_malloc(void *ctx, int err, __u64 bytes)
{
	struct size_class class = { 16 };
	struct totals zero = { 0 }, *totals;

	if (err)
		return 0;
	for (int i = 0; i < 14 && class.up_to < bytes; i++)
		class.up_to *= 16;
	bpf_map_update_elem(&sizes, &class, &zero, BPF_NOEXIST);
	totals = bpf_map_lookup_elem(&sizes, &class);
	if (totals) {
		__sync_fetch_and_add(&totals->calls, 1);
		__sync_fetch_and_add(&totals->bytes, bytes);
	}
	if (bytes <= largest)
		return 0;
	largest = bytes;
	return 1;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
