#include "live/target/process.h"

#include <dirent.h>
#include <inttypes.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"

enum {
	FILE_SIZE_LIMIT = 16 << 20
};

static void add_numbers(const char *text, struct pids *numbers)
{
	for (char *end; *text != '\n'; text = end) {
		long number = strtol(text, &end, 10);

		if (end == text)
			break;
		VECTOR_PUSH(numbers, (int32_t)number);
	}
}

/* Appends the numbers that follow `label` on its line. */
static void read_numbers(const char *path, const char *label, struct pids *numbers)
{
	AUTO_TEXT struct text contents = { 0 };
	const char *found;

	error_free(file_read(path, FILE_SIZE_LIMIT, &contents));
	found = strstr(text_string(&contents), label);
	if (found)
		add_numbers(found + strlen(label), numbers);
}

/* The number at `index` on a line of a thread's status; 0 if there is none. */
static int32_t status_number(int32_t folder, const char *label, size_t index)
{
	AUTO_FREE char *path = string_format("/proc/%" PRId32 "/status", folder);
	AUTO_VECTOR struct pids numbers = { 0 };

	read_numbers(path, label, &numbers);
	return index < numbers.count ? numbers.items[index] : 0;
}

/* How many pid namespaces ours lies below that of /proc. */
static size_t namespace_depth(void)
{
	AUTO_VECTOR struct pids ids = { 0 };

	read_numbers("/proc/self/status", "\nNSpid:", &ids);
	return ids.count ? ids.count - 1 : 0;
}

/* The number of a process's folder; 0, which no folder has, if it cannot be told. */
static int32_t folder_number(int32_t pid)
{
	AUTO_CLOSE int process = -1;
	AUTO_FREE char *path = NULL;
	AUTO_VECTOR struct pids numbers = { 0 };

	if (namespace_depth() == 0)
		return pid;
	process = pidfd_open(pid, 0);
	path = string_format("/proc/self/fdinfo/%d", process);
	read_numbers(path, "\nPid:", &numbers);
	return numbers.count ? MAX(numbers.items[0], 0) : 0;
}

static int32_t id_of_folder(int32_t folder, size_t depth)
{
	return depth ? status_number(folder, "\nNSpid:", depth) : folder;
}

static void add_ids(const struct pids *folders, struct pids *ids)
{
	size_t depth = namespace_depth();

	FOR_EACH(folder, folders) {
		int32_t id = id_of_folder(*folder, depth);

		if (id)
			VECTOR_PUSH(ids, id);
	}
}

static void list_folders(const char *path, struct pids *folders)
{
	DIR *parent = opendir(path);

	if (!parent)
		return;
	for (struct dirent *entry; (entry = readdir(parent));)
		add_numbers(entry->d_name, folders);
	closedir(parent);
}

static void list_thread_folders(int32_t folder, struct pids *folders)
{
	AUTO_FREE char *path = string_format("/proc/%" PRId32 "/task", folder);

	list_folders(path, folders);
}

/* Only a thread that has memory has its size in its status. */
static bool has_memory(int32_t folder)
{
	return status_number(folder, "\nVmSize:", 0) != 0;
}

static int32_t living_folder(int32_t first)
{
	AUTO_VECTOR struct pids folders = { 0 };

	if (has_memory(first))
		return first;
	list_thread_folders(first, &folders);
	FOR_EACH(folder, &folders)
		if (has_memory(*folder))
			return *folder;
	return 0;
}

char *process_path(int32_t pid, const char *file)
{
	int32_t first = folder_number(pid);

	return string_format("/proc/%" PRId32 "/%s", living_folder(first) ?: first, file);
}

int32_t process_living_thread(int32_t pid)
{
	return id_of_folder(living_folder(folder_number(pid)), namespace_depth());
}

uint64_t process_program_inode(int32_t pid)
{
	AUTO_FREE char *path = process_path(pid, "exe");
	struct stat status;

	return stat(path, &status) == 0 ? status.st_ino : 0;
}

int32_t process_of_thread(int32_t tid)
{
	return status_number(folder_number(tid), "\nNStgid:", namespace_depth());
}

void process_list_threads(int32_t pid, struct pids *tids)
{
	AUTO_VECTOR struct pids folders = { 0 };

	list_thread_folders(folder_number(pid), &folders);
	add_ids(&folders, tids);
}

void process_list_children(int32_t pid, struct pids *children)
{
	AUTO_VECTOR struct pids threads = { 0 }, folders = { 0 };
	int32_t first = folder_number(pid);

	list_thread_folders(first, &threads);
	FOR_EACH(thread, &threads) {
		AUTO_FREE char *path = string_format("/proc/%" PRId32 "/task/%" PRId32 "/children",
						     first, *thread);

		read_numbers(path, "", &folders);
	}
	add_ids(&folders, children);
}

/* A process of a neighbouring namespace has an id at our depth too, but not one of ours. */
void process_list_all(struct pids *pids)
{
	AUTO_VECTOR struct pids folders = { 0 };
	size_t depth = namespace_depth();

	list_folders("/proc", &folders);
	FOR_EACH(folder, &folders) {
		int32_t pid = id_of_folder(*folder, depth);

		if (pid && (depth == 0 || folder_number(pid) == *folder))
			VECTOR_PUSH(pids, pid);
	}
}
