#include "live/target/program_files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

enum {
	SCRIPT_LINE_LIMIT = 256, /* these two are the kernel's */
	SCRIPT_DEPTH_LIMIT = 5,
	LISTING_SIZE_LIMIT = 16 << 20,
};

static int why_not_runnable(const char *path)
{
	struct stat status;

	if (access(path, X_OK) < 0 || stat(path, &status) < 0)
		return errno;
	return S_ISREG(status.st_mode) ? 0 : EACCES;
}

struct error *program_find(struct arena *arena, const char *name, const char **path)
{
	const char *variable = getenv("PATH");
	char *folders = arena_string(arena, variable ? variable : "/bin:/usr/bin");
	struct error *error;

	if (strchr(name, '/')) {
		int code = why_not_runnable(name);

		*path = name;
		return code ? error_system(code, "cannot run %s", name) : NULL;
	}
	while (folders) {
		const char *folder = strsep(&folders, ":");

		*path = arena_format(arena, "%s/%s", *folder ? folder : ".", name);
		if (!why_not_runnable(*path))
			return NULL;
	}
	error = error_failure("cannot run %s: it is in no folder of PATH", name);
	return why_not_runnable(name) ? error
				      : error_hint(error, "write ./%s for the one here", name);
}

const char *program_executable(struct arena *arena, const char *path)
{
	AUTO_FREE char *real = NULL;

	for (int depth = 0; depth < SCRIPT_DEPTH_LIMIT; depth++) {
		AUTO_CLOSE int file = -1;
		char line[SCRIPT_LINE_LIMIT + 1] = { 0 };
		const char *interpreter;

		if (!succeeded(file_open_regular(path, &file, &(struct stat){ 0 })) ||
		    read(file, line, SCRIPT_LINE_LIMIT) < 0 || !string_starts_with(line, "#!"))
			break;
		interpreter = line + 2 + strspn(line + 2, " \t");
		path = arena_substring(arena, interpreter, strcspn(interpreter, " \t\n"));
	}
	real = realpath(path, NULL);
	return real ? arena_string(arena, real) : path;
}

static _Noreturn void run_loader(const struct object *executable, const struct account *account,
				 int output)
{
	const char *loader = object_interpreter(executable);

	if (dup2(output, STDOUT_FILENO) >= 0 &&
	    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO) >= 0 &&
	    account_become(account) == 0)
		execl(loader, loader, "--list", object_path(executable), NULL);
	_exit(EXIT_FAILURE);
}

/* Only the loader knows its search in full. With --list it runs none of the program's code. */
static struct error *ask_loader(const struct object *executable, const struct account *account,
				struct text *listing)
{
	const char *loader = object_interpreter(executable);
	int code = why_not_runnable(loader), ends[2];
	struct error *error;
	pid_t pid;

	if (code)
		return error_system(code, "cannot run %s, the loader of %s", loader,
				    object_path(executable));
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_system(errno, "cannot make a pipe");
	pid = fork();
	if (pid == 0)
		run_loader(executable, account, ends[1]);
	error = pid < 0 ? error_system(errno, "cannot run %s", loader) : NULL;
	close(ends[1]);
	if (!error)
		error = descriptor_read(ends[0], loader, LISTING_SIZE_LIMIT, listing);
	close(ends[0]);
	if (pid > 0)
		waitpid(pid, NULL, 0);
	return error;
}

/* A line is "NAME => PATH (0xADDRESS)", or has no name. The vdso's has no path. */
struct error *program_libraries(struct arena *arena, const struct object *executable,
				const struct account *account, struct strings *paths)
{
	AUTO_TEXT struct text listing = { 0 };

	if (!object_interpreter(executable))
		return NULL;
	TRY(ask_loader(executable, account, &listing));
	for (char *rest = (char *)text_string(&listing); rest;) {
		char *line = strsep(&rest, "\n");
		char *arrow = strstr(line, " => "), *address = strrchr(line, '(');
		char *path = arrow ? arrow + strlen(" => ") : line + strspn(line, "\t");

		if (!address || address <= path)
			continue;
		address[-1] = '\0';
		if (access(path, F_OK) == 0)
			ARENA_PUSH(arena, paths, arena_string(arena, path));
	}
	return NULL;
}
