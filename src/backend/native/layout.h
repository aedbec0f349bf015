/* The image's data, which generated code and dwarftap both use. Offsets count from its settings. */
#pragma once

#include "arch/coder.h"
#include "backend/native/native.h"

/* For hashes: the golden ratio's fraction. */
#define NATIVE_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

enum {
	LINE_BYTES = 64, /* of a cache */
};

/* The image does a thing only while the whole word is 0. */
struct native_bar {
	_Alignas(uint64_t) uint32_t for_good;
	uint32_t for_now; /* until dwarftap has looked at the process's new code */
};

enum {
	DATA_RANGE_LIMIT = 16
};

/* What a forked child keeps. */
struct native_settings {
	uint64_t clock;	       /* the vdso's clock_gettime() */
	uint64_t clock_offset; /* of its time namespace */
	uint64_t stack_top;    /* an address in the first thread's stack, above all its frames */
	struct native_bar calls, direct_reads;
	uint64_t clock_calls_kernel;
	uint64_t lacks_clock;	 /* it could be fatal or wrong, so every hit is missed */
	uint64_t may_leave_hits; /* by a longjmp out of a handler, so unfinished ones are counted */
	struct range data[DATA_RANGE_LIMIT]; /* whole pages, around the files that have hooks */
};

/*
 * What is known of one thread. It is found by the thread pointer, which a later thread may reuse.
 */
struct native_thread {
	uint64_t pointer;
	uint64_t epoch;	    /* in which the rest needs no checking; or 0 */
	int64_t tid_offset; /* from `pointer`, of the C library's copy of the id; or 0 */
	uint64_t ids;	    /* as bpf_get_current_pid_tgid() gives them */
	char comm[COMM_SIZE];
	uint64_t stamp;			/* of its last record */
	uint64_t doubts;		/* how many more hits must ask the kernel */
	uint64_t stack_low, stack_high; /* pages that are known to be its own stack */
	uint64_t stack_error;		/* 0, or why the page below those could not be read */
	uint64_t searched_tid;		/* the last that had no copy at any known offset */
	uint64_t padding[4];
};

enum {
	THREAD_BITS = 13,
	THREAD_PROBES = 16,
	THREAD_LIMIT = (1 << THREAD_BITS) + THREAD_PROBES,
};

/* What a forked child has as zeros. */
struct native_process {
	uint64_t pid;
	uint64_t has_cloned;   /* a child may share its memory */
	uint64_t rename_epoch; /* in which one thread last began to rename another */
	uint64_t thread_count;
	/* Pointers to those in use; the last may still be 0. */
	uint64_t listed_threads[THREAD_LIMIT];
	_Alignas(2 * LINE_BYTES) struct native_thread threads[THREAD_LIMIT];
};

enum {
	EPOCH_STEP = 2 /* the image sets the lowest bit, so that no epoch is 0 */
};

/* A request is a word with a thread's id, a kind and these flags. It is 0 once it is answered. */
enum {
	REQUEST_POSTED = 1,
	REQUEST_ABANDONED = 2,
	REQUEST_KIND_SHIFT = 2,
	REQUEST_KIND_BITS = 6,
	REQUEST_TID_SHIFT = REQUEST_KIND_SHIFT + REQUEST_KIND_BITS,
	REQUEST_LIMIT = 1024,
	PULSES_PER_SECOND = 10,
};

struct native_mailbox {
	uint64_t bell;	   /* a futex, which changes with each request */
	uint64_t pulse;	   /* it goes up for as long as dwarftap runs */
	uint64_t is_open;  /* else no thread waits for an answer */
	uint64_t was_full; /* some request could not be posted */
	uint64_t requests[REQUEST_LIMIT];
};

struct native_header {
	uint32_t alive;
	uint32_t owner; /* dwarftap's pid; `alive` has the id of one of its threads */
	uint64_t epoch;
	_Alignas(LINE_BYTES) uint64_t ring_is_full;
	_Alignas(LINE_BYTES) struct native_mailbox mailbox;
};

/*
 * What hits would contend for is kept once for each lane. A hit's lane is its CPU, or else a hash
 * of its thread. Hits that share one are slower, but still right. The counters follow this.
 */
struct native_lane {
	uint64_t block;				/* of the ring, where its records go */
	uint64_t random;			/* for the meter */
	uint64_t interval, interval_leavers[2]; /* in the place of those of the control */
	uint64_t padding[3];
};

/*
 * The ring is a pool of blocks. Each has a word with its lap in the high half, and in the low how
 * many of its bytes are reserved. A record's header has a tag that only that word could give, so
 * the reader can pass over a record that is unfinished, and find the next.
 */
struct native_record {
	uint64_t tag;	/* the high bits of word * NATIVE_MULTIPLIER, the size, and a state */
	uint64_t stamp; /* the hit's time, raised to be above that of the thread's last record */
};

enum {
	RECORD_SUBMITTED = 1,
	RECORD_DISCARDED = 2,
	RECORD_STATE_BITS = 2,
	RECORD_SIZE_BITS = 24,
	RECORD_CHECK_SHIFT = RECORD_STATE_BITS + RECORD_SIZE_BITS,
	BLOCK_WORD_STRIDE = 2 * LINE_BYTES,
};

struct native_ring {
	uint64_t words, blocks;
	uint32_t block_size, block_count; /* powers of two */
};

/*
 * A hash map has levels of buckets, which grow, so that a map with few keys touches few pages. A
 * key has one bucket on each level, and goes on to the next only if that has ever been full.
 */
enum {
	BUCKET_WAYS = 7,
	LEVEL_LIMIT = 16,
	LEVEL_SHIFT = 2, /* each level takes its bits of the hash from so much further up */
	BUCKET_SHIFT = 6,
};

struct native_bucket {
	uint64_t tags[BUCKET_WAYS]; /* 0, or a key's hash with a state in its low bits */
	uint64_t has_overflowed;
};

enum {
	TAG_READY = 1,
	TAG_WRITING = 2,
	TAG_CANCELLED = 3, /* by another writer of the same key */
	TAG_STATE = 3,
};

struct native_map {
	const struct map_description *description;
	uint64_t values;
	uint32_t value_stride;

	/* The rest is for a hash map. An entry's index is way * bucket_count + bucket. */
	uint64_t count; /* of its keys; 0 if they are not counted */
	uint64_t limit;
	uint64_t buckets;
	uint64_t keys; /* each has before it the epoch of its last use */
	uint32_t key_stride;
	uint32_t bucket_count, level_count, level_sizes[LEVEL_LIMIT];
	uint32_t lane_count; /* each has its own values, which are zeros until they are used */
	uint64_t lane_size;
	bool evicts;
	bool has_private_keys; /* no two threads add the same at once */
};

struct native_layout {
	const struct coder *coder;
	uint64_t process, header, size;
	uint64_t misses; /* a word for each hook */
	uint64_t lanes, lane_size;
	uint64_t unfinished; /* within a lane: for each hook, hits begun less hits ended */
	uint32_t lane_count; /* a power of two */
	struct native_ring ring;
	struct native_map *maps; /* by number */
	size_t map_count;
};

MUST_CHECK struct error *native_lay_out(struct arena *arena, const struct compilation *compilation,
					struct native_layout *layout);

static inline bool map_is_hash(const struct map_description *map)
{
	return map->type == BPF_MAP_TYPE_HASH || map->type == BPF_MAP_TYPE_LRU_HASH;
}

/* From a level's start, where the bucket of a tag is. */
static inline uint64_t level_mask(const struct native_map *map, unsigned level)
{
	return (uint64_t)(map->level_sizes[level] - 1) << BUCKET_SHIFT;
}
