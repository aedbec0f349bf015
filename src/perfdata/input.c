#include "perfdata/input.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"

/* Past this, blocks that wait for their turn are dropped and read again when it comes. */
enum {
	EVICTION_THRESHOLD = 8 * 1024 * 1024
};

struct error *source_read_at(const struct source *source, uint64_t offset, void *buffer,
			     size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = pread(source->descriptor, (uint8_t *)buffer + done, size - done,
				      (off_t)(source->part.start + offset + done));

		if (count < 0 && errno != EINTR)
			return error_system(errno, "cannot read %s", source->name);
		if (count == 0)
			return error_failure("%s shrank while it was being read", source->name);
		done += MAX(count, 0);
	}
	return NULL;
}

static uint8_t *take_buffer(struct block_pool *pool)
{
	void **buffer = pool->spare;

	pool->resident += BLOCK_SIZE;
	if (!buffer)
		return memory_resize(NULL, BLOCK_SIZE, 1);
	pool->spare = *buffer;
	return (uint8_t *)buffer;
}

static void evict(struct block_pool *pool, struct block *block)
{
	if (!block->data)
		return;
	*(void **)block->data = pool->spare;
	pool->spare = block->data;
	pool->resident -= BLOCK_SIZE;
	block->data = NULL;
}

void block_pool_free(struct block_pool *pool)
{
	while (pool->spare)
		free(take_buffer(pool));
}

struct error *block_load(struct block_pool *pool, struct block *block)
{
	if (block->data)
		return NULL;
	block->data = take_buffer(pool);
	return source_read_at(block->source, block->source_offset, block->data, block->size);
}

void block_release(struct block_pool *pool, struct block *block)
{
	if (--block->users)
		return;
	evict(pool, block);
	free(block);
}

/* Starts a new block with what is left of the current one. */
static void advance(struct input *input)
{
	struct bytes left = input_window(input);
	struct block *block = NEW(struct block);

	*block = (struct block){
		.data = take_buffer(input->pool),
		.size = left.size,
		.users = 1,
		.source = input->source,
		.source_offset = input->position - left.size,
	};
	if (left.size)
		memcpy(block->data, left.data, left.size);
	if (input->block && input->source && input->pool->resident > EVICTION_THRESHOLD)
		evict(input->pool, input->block);
	input_close(input);
	input->block = block;
}

struct error *input_want(struct input *input, size_t size)
{
	if (!input->block || input->offset + size > BLOCK_SIZE)
		advance(input);
	for (struct block *block = input->block; block->size < input->offset + size;) {
		size_t count = BLOCK_SIZE - block->size;

		TRY(input->fill(input, block->data + block->size, &count));
		if (!count)
			break;
		block->size += count;
		input->position += count;
	}
	return NULL;
}

void input_close(struct input *input)
{
	if (input->block)
		block_release(input->pool, input->block);
	input->block = NULL;
	input->offset = 0;
}
