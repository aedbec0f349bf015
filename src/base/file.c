#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

void descriptor_close(int *descriptor)
{
	if (*descriptor >= 0)
		close(*descriptor);
	*descriptor = -1;
}

int descriptor_write(int descriptor, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t written = write(descriptor, (const char *)data + done, size - done);

		if (written >= 0)
			done += (size_t)written;
		else if (errno == EAGAIN) /* a traced command may make a shared pipe non-blocking */
			poll(&(struct pollfd){ .fd = descriptor, .events = POLLOUT }, 1, -1);
		else if (errno != EINTR)
			return errno;
	}
	return 0;
}

struct error *file_read(const char *path, size_t limit, struct text *contents)
{
	return file_read_at(AT_FDCWD, path, limit, contents);
}

struct error *file_read_at(int directory, const char *path, size_t limit, struct text *contents)
{
	AUTO_CLOSE int descriptor = openat(directory, path, O_RDONLY | O_CLOEXEC);

	if (descriptor < 0)
		return error_system(errno, "cannot open %s", path);
	return descriptor_read(descriptor, path, limit, contents);
}

struct error *descriptor_read(int descriptor, const char *path, size_t limit, struct text *contents)
{
	enum {
		CHUNK_SIZE = 16384
	};
	size_t start = contents->length;

	for (;;) {
		ssize_t count = read(descriptor, text_reserve(contents, CHUNK_SIZE), CHUNK_SIZE);

		if (count == 0)
			return NULL;
		if (count < 0 && errno != EINTR)
			return error_system(errno, "cannot read %s", path);
		contents->length += (size_t)MAX(count, 0);
		if (contents->length - start > limit)
			return error_failure("%s is larger than the limit of %zu bytes", path,
					     limit);
	}
}

void file_read_strings(struct arena *arena, const char *path, size_t limit, struct strings *strings)
{
	AUTO_TEXT struct text contents = { 0 };

	error_free(file_read(path, limit, &contents));
	for (const char *next = text_string(&contents); next < contents.data + contents.length;
	     next += strlen(next) + 1)
		ARENA_PUSH(arena, strings, arena_string(arena, next));
}

FILE *file_open_temporary(void)
{
	int descriptor = open(getenv("TMPDIR") ?: P_tmpdir, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	FILE *file = descriptor < 0 ? tmpfile() : fdopen(descriptor, "w+");

	if (!file && descriptor >= 0)
		close(descriptor);
	return file;
}
