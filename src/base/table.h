/* A hash table from byte strings, which it copies, to pointers. A zeroed table is ready. */
#pragma once

#include <string.h>

#include "base/common.h"

enum {
	TABLE_INLINE_KEY_SIZE = 16
};

struct table_entry {
	uint32_t hash; /* 0 in an empty entry */
	uint32_t key_size;
	union {
		uint8_t inline_key[TABLE_INLINE_KEY_SIZE];
		uint8_t *heap_key;
	};
	void *value;
};

struct table {
	struct table_entry *entries;
	size_t count, capacity;
};

/* Never 0. */
uint32_t table_hash(const void *data, size_t size);

/* The value under the key, or NULL. Padding in a key counts, so zero it. */
void *table_get(const struct table *table, const void *key, size_t size);

/* Where the key's value is kept, until the table next changes. A new key has the value NULL. */
void **table_slot(struct table *table, const void *key, size_t size);

/* Returns the value that the key had, or NULL. */
void *table_remove(struct table *table, const void *key, size_t size);

static inline void *table_get_number(const struct table *table, uint64_t key)
{
	return table_get(table, &key, sizeof(key));
}

static inline void **table_slot_number(struct table *table, uint64_t key)
{
	return table_slot(table, &key, sizeof(key));
}

static inline void *table_get_string(const struct table *table, const char *key)
{
	return table_get(table, key, strlen(key) + 1);
}

static inline void **table_slot_string(struct table *table, const char *key)
{
	return table_slot(table, key, strlen(key) + 1);
}

static inline const void *table_entry_key(const struct table_entry *entry)
{
	return entry->key_size <= TABLE_INLINE_KEY_SIZE ? entry->inline_key : entry->heap_key;
}

/* The entry after `entry`, or the first if that is NULL, in no useful order. */
struct table_entry *table_next(const struct table *table, const struct table_entry *entry);

#define TABLE_FOR_EACH(entry, table)                                                               \
	for (struct table_entry *entry = table_next(table, NULL); entry;                           \
	     entry = table_next(table, entry))

/* Frees the keys, not the values, and leaves the table empty. */
void table_free(struct table *table);
#define AUTO_TABLE CLEANUP(table_free)
