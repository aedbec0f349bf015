/* The library brings in curl and TLS, which would triple the time that every command takes. */
#include "module/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/path.h"

#define CACHE_VARIABLE "DEBUGINFOD_CACHE_PATH"
#define ROOTS_CACHE "/var/cache/dwarftap"

typedef int progress_function(void *client, long done, long total);
typedef int find_function(void *client, const uint8_t *build_id, int size, char **path);

struct library {
	void *(*begin)(void);
	void (*end)(void *client);
	void (*set_progress)(void *client, progress_function *progress);
	void (*set_data)(void *client, void *data);
	find_function *find_debug_file, *find_executable;
	int (*find_source)(void *client, const uint8_t *build_id, int size, const char *name,
			   char **path);
};

struct download {
	struct notifier *notifier;
	const char *what, *name;
};

/* It stays loaded: curl's own libraries cannot be unloaded safely. */
static void *library_symbol(const char *name)
{
	void *handle = dlopen("libdebuginfod.so.1", RTLD_LAZY);

	return handle ? dlsym(handle, name) : NULL;
}

static bool load_library(struct library *library)
{
	return (library->begin = library_symbol("debuginfod_begin")) &&
	       (library->end = library_symbol("debuginfod_end")) &&
	       (library->set_progress = library_symbol("debuginfod_set_progressfn")) &&
	       (library->set_data = library_symbol("debuginfod_set_user_data")) &&
	       (library->find_debug_file = library_symbol("debuginfod_find_debuginfo")) &&
	       (library->find_executable = library_symbol("debuginfod_find_executable")) &&
	       (library->find_source = library_symbol("debuginfod_find_source"));
}

static int show_progress(void *client, long done, long total)
{
	void *(*get_data)(void *client) = library_symbol("debuginfod_get_user_data");
	const struct download *download = get_data ? get_data(client) : NULL;

	if (download && total > 0)
		notice(download->notifier, NOTICE_PROGRESS, "fetching %s %s: %.0f%%",
		       download->what, download->name, 100.0 * (double)done / (double)total);
	else if (download)
		notice(download->notifier, NOTICE_PROGRESS, "fetching %s %s", download->what,
		       download->name);
	return 0;
}

bool debuginfod_is_enabled(void)
{
	const char *urls = getenv("DEBUGINFOD_URLS");

	return urls && urls[strspn(urls, " ")];
}

/* As the library chooses it. */
static char *cache_path(void)
{
	const char *home = getenv("HOME") ?: "", *caches = getenv("XDG_CACHE_HOME");
	AUTO_FREE char *old = string_format("%s/.debuginfod_client_cache", home);

	if (getenv(CACHE_VARIABLE) || access(old, F_OK) == 0)
		return string_duplicate(getenv(CACHE_VARIABLE) ?: old);
	return caches && *caches ? string_format("%s/debuginfod_client", caches)
				 : string_format("%s/.cache/debuginfod_client", home);
}

/* Whether only root can change where a path leads. Above its end, a sticky folder will do. */
static bool is_roots_alone(const char *path, mode_t excuse)
{
	AUTO_FREE char *parent = path_directory(path);
	struct stat link, status;

	if (lstat(path, &link) == 0 &&
	    (link.st_uid || stat(path, &status) < 0 || status.st_uid ||
	     ((status.st_mode & (S_IWGRP | S_IWOTH)) && !(status.st_mode & excuse))))
		return false;
	return strcmp(parent, path) == 0 || is_roots_alone(parent, S_ISVTX);
}

static bool is_safe_for_root(const char *cache)
{
	if (!is_roots_alone(cache, 0))
		return false;
	mkdir(cache, 0700); /* in a sticky folder, someone else could still be first */
	return is_roots_alone(cache, 0);
}

static int find(const struct library *library, void *client, enum fetch_kind kind,
		struct bytes build_id, const char *name, char **path)
{
	if (kind == FETCH_SOURCE)
		return library->find_source(client, build_id.data, (int)build_id.size, name, path);
	return (kind == FETCH_DEBUG_FILE ? library->find_debug_file : library->find_executable)(
		client, build_id.data, (int)build_id.size, path);
}

/* The library follows any link in its cache, and `sudo -E` hands root that of the user. */
static int find_safely(const struct library *library, void *client, enum fetch_kind kind,
		       struct bytes build_id, const char *name, char **path)
{
	AUTO_FREE char *cache = cache_path();
	bool was_set = getenv(CACHE_VARIABLE);
	int result;

	if (geteuid() != 0 || is_safe_for_root(cache))
		return find(library, client, kind, build_id, name, path);
	setenv(CACHE_VARIABLE, ROOTS_CACHE, true);
	result = find(library, client, kind, build_id, name, path);
	if (was_set)
		setenv(CACHE_VARIABLE, cache, true);
	else
		unsetenv(CACHE_VARIABLE);
	return result;
}

char *debuginfod_fetch(enum fetch_kind kind, struct bytes build_id, const char *name,
		       struct notifier *notifier)
{
	static const char *const descriptions[] = {
		[FETCH_DEBUG_FILE] = "the debug info of",
		[FETCH_EXECUTABLE] = "the binary",
		[FETCH_SOURCE] = "the source",
	};
	struct download download = { notifier, descriptions[kind], path_base_name(name) };
	struct library library;
	char *path = NULL;
	void *client;
	int result;

	if (!debuginfod_is_enabled() || !build_id.size)
		return NULL;
	client = load_library(&library) ? library.begin() : NULL;
	if (!client) {
		notice(notifier, NOTICE_WARNING,
		       "DEBUGINFOD_URLS is set, but libdebuginfod.so.1 cannot be loaded");
		return NULL;
	}
	library.set_data(client, &download);
	library.set_progress(client, show_progress);
	result = find_safely(&library, client, kind, build_id, name, &path);
	library.end(client);
	notice(notifier, NOTICE_PROGRESS, "%s", "");
	if (result >= 0)
		close(result);
	else if (result != -ENOENT)
		notice(notifier, NOTICE_WARNING, "debuginfod cannot fetch %s %s: %s", download.what,
		       download.name, strerror(-result));
	return result >= 0 ? path : NULL;
}
