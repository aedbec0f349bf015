#include "base/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/destination.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/terminal.h"

/* What a writer has that opened its own file. */
struct output_file {
	struct destination place;
	char *temporary_name; /* what an atomic file is called until it is finished; else NULL */
	bool is_unnamed;      /* it does not bear that name yet */
};

static struct error *write_error(const struct writer *writer, int code)
{
	struct error *error = code ? error_system(code, "cannot write %s", writer->name) : NULL;

	if (code == ENOSPC || code == EDQUOT)
		error_hint(error, "free some space, or write to another file system");
	return error;
}

/* A file with no name cannot be left behind by a signal, but not every file system has them. */
static int open_temporary(struct output_file *file, mode_t mode)
{
	int directory = file->place.directory, descriptor = -1;

	file->temporary_name = destination_unique_name();
	if (access("/proc/self/fd", X_OK) == 0)
		descriptor = openat(directory, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
	file->is_unnamed = descriptor >= 0;
	if (descriptor < 0)
		descriptor = openat(directory, file->temporary_name,
				    O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
	return descriptor;
}

static int set_aside(struct destination *place)
{
	AUTO_FREE char *old_name = string_format("%s.old", place->name);

	place->type = 0;
	return renameat(place->directory, place->name, place->directory, old_name);
}

static int open_file(struct output_file *file, unsigned flags)
{
	const struct destination *place = &file->place;
	bool is_regular = place->type == 0 || place->type == S_IFREG;
	mode_t mode = flags & WRITER_PRIVATE ? 0600 : 0666;
	int how = O_CREAT | O_TRUNC | O_WRONLY | O_CLOEXEC | O_NOCTTY;

	if (place->type == S_IFREG && (flags & WRITER_KEEP_OLD) && set_aside(&file->place) != 0)
		return -1;
	if (is_regular && (flags & WRITER_ATOMIC))
		return open_temporary(file, mode);
	if (is_regular && (flags & WRITER_PRIVATE)) {
		/* An old file may belong to someone else, or be open in their process. */
		if (place->type && unlinkat(place->directory, place->name, 0) != 0)
			return -1;
		how |= O_EXCL;
	}
	if (place->type != S_IFLNK)
		how |= O_NOFOLLOW;
	return openat(place->directory, place->name, how, mode);
}

struct writer *writer_from_descriptor(int descriptor, const char *name)
{
	struct writer *writer = NEW(struct writer);
	struct stat status;

	writer->descriptor = descriptor;
	writer->name = string_duplicate(name);
	writer->color = terminal_wants_color(descriptor, COLOR_AUTO);
	writer->can_seek = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
			   lseek(descriptor, 0, SEEK_CUR) == 0 &&
			   !(fcntl(descriptor, F_GETFL) & O_APPEND);
	return writer;
}

struct error *writer_open(const char *path, unsigned flags, struct writer **writer)
{
	struct output_file file = { 0 };
	int descriptor;

	if (!path || strcmp(path, "-") == 0) {
		*writer = writer_from_descriptor(STDOUT_FILENO, "standard output");
		return NULL;
	}
	TRY(destination_find(path, &file.place));
	descriptor = open_file(&file, flags);
	if (descriptor < 0) {
		struct error *error = error_system(errno, "cannot write %s", path);

		descriptor_close(&file.place.directory);
		free(file.temporary_name);
		return error;
	}
	*writer = writer_from_descriptor(descriptor, path);
	(*writer)->file = NEW(struct output_file);
	*(*writer)->file = file;
	return NULL;
}

static struct error *write_through(struct writer *writer, const void *data, size_t size)
{
	writer->flushed += size;
	return write_error(writer, descriptor_write(writer->descriptor, data, size));
}

struct error *writer_flush(struct writer *writer)
{
	size_t size = writer->buffer.length;

	writer->buffer.length = 0;
	return write_through(writer, writer->buffer.data, size);
}

struct error *writer_write(struct writer *writer, const void *data, size_t size)
{
	if (size >= WRITER_BATCH_SIZE) {
		TRY(writer_flush(writer));
		return write_through(writer, data, size);
	}
	text_add_bytes(&writer->buffer, data, size);
	return writer_drain(writer);
}

struct error *writer_patch(struct writer *writer, uint64_t position, const void *data, size_t size)
{
	ssize_t written;

	if (!writer->can_seek)
		return write_error(writer, ESPIPE);
	TRY(writer_flush(writer));
	written = pwrite(writer->descriptor, data, size, (off_t)position);
	if (written < 0)
		return write_error(writer, errno);
	return write_error(writer, (size_t)written < size ? ENOSPC : 0);
}

static int give_temporary_name(struct writer *writer)
{
	AUTO_FREE char *link = string_format("/proc/self/fd/%d", writer->descriptor);
	struct output_file *file = writer->file;

	if (linkat(AT_FDCWD, link, file->place.directory, file->temporary_name, AT_SYMLINK_FOLLOW))
		return errno;
	file->is_unnamed = false;
	return 0;
}

struct error *writer_finish(struct writer *writer)
{
	struct output_file *file = writer->file;
	int descriptor = writer->descriptor;

	TRY(writer_flush(writer));
	if (!file || descriptor < 0)
		return NULL;
	if (file->is_unnamed)
		TRY(write_error(writer, give_temporary_name(writer)));
	writer->descriptor = -1;
	/* A network file system may report a full disk only now. */
	if (close(descriptor) != 0)
		return write_error(writer, errno);
	if (file->temporary_name && renameat(file->place.directory, file->temporary_name,
					     file->place.directory, file->place.name) != 0)
		return write_error(writer, errno);
	free(file->temporary_name);
	file->temporary_name = NULL;
	return NULL;
}

void writer_destroy(struct writer **writer)
{
	struct output_file *file;

	if (!*writer)
		return;
	file = (*writer)->file;
	if (file) {
		if (file->temporary_name && !file->is_unnamed)
			unlinkat(file->place.directory, file->temporary_name, 0);
		descriptor_close(&(*writer)->descriptor);
		descriptor_close(&file->place.directory);
		free(file->temporary_name);
		free(file);
	}
	text_free(&(*writer)->buffer);
	free((*writer)->name);
	free(*writer);
	*writer = NULL;
}
