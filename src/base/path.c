#include "base/path.h"

#include <limits.h>
#include <unistd.h>

#include "base/memory.h"

enum {
	LINK_LIMIT = 40
};

static size_t last_component_start(const struct text *path)
{
	size_t start = path->length;

	while (start > 0 && path->data[start - 1] != '/')
		start--;
	return start;
}

static bool is_parent(const char *component, size_t length)
{
	return length == 2 && component[0] == '.' && component[1] == '.';
}

static void append_component(struct text *path, const char *component, size_t length)
{
	if (length == 0 || (length == 1 && component[0] == '.'))
		return;
	if (is_parent(component, length) && path->length) {
		size_t last = last_component_start(path);

		if (!is_parent(path->data + last, path->length - last)) {
			path->length = last > 1 ? last - 1 : last;
			return;
		}
	}
	if (path->length && path->data[path->length - 1] != '/')
		text_add_char(path, '/');
	text_add_bytes(path, component, length);
}

void path_append(struct text *path, const char *more)
{
	if (*more == '/') {
		path->length = 0;
		text_add_char(path, '/');
	}
	while (*more) {
		size_t length = (size_t)(strchrnul(more, '/') - more);

		append_component(path, more, length);
		more += length + (more[length] == '/');
	}
}

bool path_has_tail(const char *path, const char *tail)
{
	size_t length = strlen(path);

	while (string_starts_with(tail, "./") || string_starts_with(tail, "../"))
		tail = strchr(tail, '/') + 1;
	return string_ends_with(path, tail) &&
	       (length == strlen(tail) || path[length - strlen(tail) - 1] == '/');
}

const char *path_base_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

char *path_directory(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? string_format("%.*s", (int)MAX(slash - path, 1), path)
		     : string_duplicate(".");
}

char *path_under_root(const char *root, const char *path)
{
	AUTO_TEXT struct text inside = { 0 };
	AUTO_FREE char *expanded = NULL;
	unsigned links = 0;

	text_add_char(&inside, '/');
	while (*path) {
		size_t length = (size_t)(strchrnul(path, '/') - path);
		AUTO_FREE char *outside = NULL, *passed = NULL;
		char target[PATH_MAX];
		ssize_t size;

		append_component(&inside, path, length);
		path += length + (path[length] == '/');
		outside = string_format("%s%s", root, text_string(&inside));
		size = inside.length > 1 ? readlink(outside, target, sizeof(target)) : 0;
		if (size <= 0)
			continue;
		if (++links > LINK_LIMIT)
			return NULL;
		path_append(&inside, target[0] == '/' ? "/" : "..");
		passed = expanded;
		path = expanded = string_format("%.*s/%s", (int)size, target, path);
	}
	return string_format("%s%s", root, text_string(&inside));
}
