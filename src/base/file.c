#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/destination.h"
#include "base/memory.h"
#include "base/units.h"

enum {
	CHUNK_SIZE = 16384
};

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

ssize_t descriptor_read_some(int descriptor, void *buffer, size_t size)
{
	ssize_t count;

	while ((count = read(descriptor, buffer, size)) < 0 && (errno == EINTR || errno == EAGAIN))
		poll(&(struct pollfd){ .fd = descriptor, .events = POLLIN }, 1, -1);
	return count;
}

struct error *file_open_regular(const char *path, int *descriptor, struct stat *status)
{
	if (stat(path, status) < 0)
		return error_system(errno, "cannot open %s", path);
	/* The path may lead elsewhere by now, hence the flags and the second look. */
	if (S_ISREG(status->st_mode)) {
		*descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
		if (*descriptor < 0 || fstat(*descriptor, status) < 0)
			return error_system(errno, "cannot open %s", path);
	}
	return S_ISREG(status->st_mode) ? NULL : error_failure("%s is not a regular file", path);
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

static struct error *too_large(const char *path, size_t limit)
{
	AUTO_TEXT struct text size = { 0 };

	units_add_size(&size, limit);
	return error_failure("%s is larger than the limit of %s", path, text_string(&size));
}

struct error *descriptor_read(int descriptor, const char *path, size_t limit, struct text *contents)
{
	size_t start = contents->length;

	for (;;) {
		ssize_t count = descriptor_read_some(descriptor, text_reserve(contents, CHUNK_SIZE),
						     CHUNK_SIZE);

		if (count == 0)
			return NULL;
		if (count < 0)
			return error_system(errno, "cannot read %s", path);
		contents->length += (size_t)count;
		if (contents->length - start > limit)
			return too_large(path, limit);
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

static int open_unnamed(const char *folder)
{
	AUTO_FREE char *path = string_format("%s/.", folder);
	struct destination place;
	int file, code;

	errno = EACCES;
	if (!succeeded(destination_find(path, &place)))
		return -1;
	file = openat(place.directory, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (file < 0) { /* not every file system has those */
		AUTO_FREE char *name = destination_unique_name();

		file = openat(place.directory, name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
		if (file >= 0)
			unlinkat(place.directory, name, 0);
	}
	code = errno;
	descriptor_close(&place.directory);
	errno = code;
	return file;
}

int descriptor_open_temporary(const char *fallback)
{
	const char *chosen = getenv("TMPDIR");
	int file = chosen && *chosen ? open_unnamed(chosen) : -1;

	return file < 0 ? open_unnamed(fallback) : file;
}

FILE *file_open_temporary(void)
{
	int descriptor = descriptor_open_temporary(P_tmpdir);
	FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "w+");

	if (!file)
		descriptor_close(&descriptor);
	return file;
}

struct error *file_spool(struct bytes start, int input, const char *name, FILE **file)
{
	char buffer[CHUNK_SIZE];
	ssize_t size = 0;
	int code;

	*file = file_open_temporary();
	code = *file ? descriptor_write(fileno(*file), start.data, start.size) : errno;
	while (!code && (size = descriptor_read_some(input, buffer, sizeof(buffer))) > 0)
		code = descriptor_write(fileno(*file), buffer, (size_t)size);
	if (code)
		return error_hint(error_system(code, "cannot make a temporary copy of %s", name),
				  "TMPDIR names the folder for it");
	return size < 0 ? error_system(errno, "cannot read %s", name) : NULL;
}
