#include "base/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"

enum {
	LINK_LIMIT = 40,
	PLANTED_LINK = -1, /* beside the errno values that the walk gives */
};

struct walk {
	struct destination *place;
	char *path;	  /* owned */
	const char *rest; /* what is left of it */
	unsigned links;
	bool arrived;
};

static int enter(struct destination *place, const char *name, int flags)
{
	int directory = openat(place->directory, name, O_PATH | O_DIRECTORY | O_CLOEXEC | flags);

	if (directory < 0)
		return errno;
	descriptor_close(&place->directory);
	place->directory = directory;
	return 0;
}

/* Such a link may lead to a pipe or another namespace, which its text does not name. */
static bool is_kernel_link(int link)
{
	struct statfs system;

	return fstatfs(link, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

static int splice_link(struct walk *walk, int link)
{
	char target[PATH_MAX], *path;
	ssize_t length = readlinkat(link, "", target, sizeof(target));

	if (length < 0)
		return errno;
	if (++walk->links > LINK_LIMIT)
		return ELOOP;
	path = string_format("%.*s/%s", (int)length, target, walk->rest);
	free(walk->path);
	walk->rest = walk->path = path;
	walk->arrived = false;
	return *path == '/' ? enter(walk->place, "/", 0) : 0;
}

static int take_name(struct walk *walk)
{
	const char *name = walk->rest + strspn(walk->rest, "/");
	size_t length = strcspn(name, "/");

	if (length > NAME_MAX)
		return ENAMETOOLONG;
	memcpy(walk->place->name, length ? name : ".", MAX(length, 1));
	walk->place->name[MAX(length, 1)] = '\0';
	walk->rest = name + length + strspn(name + length, "/");
	walk->arrived = !*walk->rest;
	return 0;
}

static int pass_name(struct walk *walk)
{
	struct destination *place = walk->place;
	AUTO_CLOSE int entry =
		openat(place->directory, place->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;

	place->type = 0;
	if (entry < 0 || fstat(entry, &status) != 0)
		return errno == ENOENT && walk->arrived ? 0 : errno;
	place->type = status.st_mode & S_IFMT;
	if (place->type != S_IFLNK)
		return walk->arrived ? 0 : enter(place, place->name, O_NOFOLLOW);
	if (geteuid() == 0 && status.st_uid != 0)
		return PLANTED_LINK;
	if (is_kernel_link(entry))
		return walk->arrived ? 0 : enter(place, place->name, 0);
	return splice_link(walk, entry);
}

struct error *destination_find(const char *path, struct destination *destination)
{
	struct walk walk = { .place = destination, .rest = path };
	int code;

	destination->directory = AT_FDCWD;
	code = *path ? enter(destination, *path == '/' ? "/" : ".", 0) : ENOENT;
	while (!code && !walk.arrived) {
		code = take_name(&walk);
		if (!code)
			code = pass_name(&walk);
	}
	free(walk.path);
	if (!code)
		return NULL;
	descriptor_close(&destination->directory);
	if (code != PLANTED_LINK)
		return error_system(code, "cannot write %s", path);
	return error_hint(error_failure("will not write %s as root: '%s' is another user's "
					"symbolic link",
					path, destination->name),
			  "remove the link, or name the place that it points to");
}

struct error *destination_make_directory(const char *path, mode_t mode)
{
	struct destination place;
	int code = 0;

	TRY(destination_find(path, &place));
	if (place.type != S_IFDIR && mkdirat(place.directory, place.name, mode) != 0)
		code = errno;
	descriptor_close(&place.directory);
	return code ? error_system(code, "cannot create the folder %s", path) : NULL;
}

bool destination_remove(const char *path, int flags)
{
	/* Each of these two cuts up its argument. */
	AUTO_FREE char *for_folder = string_duplicate(path), *for_name = string_duplicate(path);
	AUTO_FREE char *inside = string_format("%s/.", dirname(for_folder));
	struct destination place;
	bool is_removed;

	if (!succeeded(destination_find(inside, &place)))
		return false;
	is_removed = unlinkat(place.directory, basename(for_name), flags) == 0;
	descriptor_close(&place.directory);
	return is_removed;
}

char *destination_unique_name(void)
{
	return string_format(".dwarftap-%d-%" PRIx64, getpid(), clock_read(CLOCK_REALTIME));
}
