/* The library brings in curl and TLS, which would triple the time that every command takes. */
#include "module/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"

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

static int find(const struct library *library, void *client, enum fetch_kind kind,
		struct bytes build_id, const char *name, char **path)
{
	if (kind == FETCH_SOURCE)
		return library->find_source(client, build_id.data, (int)build_id.size, name, path);
	return (kind == FETCH_DEBUG_FILE ? library->find_debug_file : library->find_executable)(
		client, build_id.data, (int)build_id.size, path);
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
	result = find(&library, client, kind, build_id, name, &path);
	library.end(client);
	notice(notifier, NOTICE_PROGRESS, "%s", "");
	if (result >= 0)
		close(result);
	else if (result != -ENOENT)
		notice(notifier, NOTICE_WARNING, "debuginfod cannot fetch %s %s: %s", download.what,
		       download.name, strerror(-result));
	return result >= 0 ? path : NULL;
}
