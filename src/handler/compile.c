#include "handler/compile.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/arch.h"
#include "base/file.h"
#include "base/memory.h"

extern const char dwarftap_bpf_h[];

enum {
	FILE_SIZE_LIMIT = 256 << 20
};

/* A private folder, in which clang finds the header and leaves the object. */
struct workshop {
	struct arena arena;
	const char *folder, *header, *object;
};

static void workshop_close(struct workshop *workshop)
{
	if (workshop->folder) {
		unlink(workshop->header);
		unlink(workshop->object);
		rmdir(workshop->folder);
	}
	arena_free(&workshop->arena);
}

static struct error *workshop_open(struct workshop *workshop)
{
	const char *parent = getenv("TMPDIR") ?: "/tmp";
	AUTO_CLOSE int header = -1;
	int code;

	workshop->folder = mkdtemp(arena_format(&workshop->arena, "%s/dwarftap-XXXXXX", parent));
	if (!workshop->folder)
		return error_hint(error_system(errno, "cannot make a folder in %s", parent),
				  "name another with TMPDIR");
	workshop->header = arena_format(&workshop->arena, "%s/dwarftap.bpf.h", workshop->folder);
	workshop->object = arena_format(&workshop->arena, "%s/program.o", workshop->folder);
	header = open(workshop->header, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	code = header < 0 ? errno
			  : descriptor_write(header, dwarftap_bpf_h, strlen(dwarftap_bpf_h));
	return code ? error_system(code, "cannot write %s", workshop->header) : NULL;
}

/* Programs for perf put this in their `version` section. */
static unsigned long running_kernel_version(void)
{
	struct utsname system = { 0 };
	unsigned long version = 0;
	char *rest = system.release;

	uname(&system);
	for (int part = 0; part < 3; part++) {
		unsigned long number = strtoul(rest + (*rest == '.'), &rest, 10);

		version = version << 8 | MIN(number, UINT8_MAX);
	}
	return version;
}

/* The BPF target knows nothing of this machine, which the system's and libbpf's headers ask for. */
static void add_machine_options(struct arena *arena, struct strings *words)
{
	ARENA_PUSH(arena, words, arena_format(arena, "-D__TARGET_ARCH_%s", arch_host()->bpf_name));
	ARENA_PUSH(arena, words, "-D__" DWARFTAP_HOST_MACHINE "__");
	ARENA_PUSH(arena, words, "-idirafter/usr/include/" DWARFTAP_HOST_MACHINE "-linux-gnu");
	ARENA_PUSH(arena, words,
		   arena_format(arena, "-DLINUX_VERSION_CODE=%lu", running_kernel_version()));
	ARENA_PUSH(arena, words,
		   arena_format(arena, "-D__NR_CPUS__=%ld", sysconf(_SC_NPROCESSORS_CONF)));
}

static struct strings clang_command(struct workshop *workshop, const struct handler_source *source)
{
	const char *const start[] = { "clang",
				      "-target",
				      "bpf",
				      "-mcpu=v3",
				      "-O2",
				      "-g",
				      "-fno-stack-protector",
				      "-fno-crash-diagnostics",
				      "-isystem",
				      workshop->folder };
	const char *const end[] = { "-c", "-o", workshop->object, "-xc", "--", source->path, NULL };
	struct arena *arena = &workshop->arena;
	struct strings words = { 0 };

	for (size_t i = 0; i < ARRAY_LENGTH(start); i++)
		ARENA_PUSH(arena, &words, start[i]);
	add_machine_options(arena, &words);
	/* As in perf, one option may hold several words. */
	FOR_EACH(option, &source->clang_options)
		for (char *rest = arena_string(arena, *option), *word; (word = strsep(&rest, " "));)
			if (*word)
				ARENA_PUSH(arena, &words, word);
	for (size_t i = 0; i < ARRAY_LENGTH(end); i++)
		ARENA_PUSH(arena, &words, end[i]);
	return words;
}

static struct error *run_clang(const struct strings *words, const char *path)
{
	/* Were SIGCHLD ignored, the kernel would throw the exit status away. */
	sighandler_t inherited = signal(SIGCHLD, SIG_DFL);
	int status = 0;
	pid_t pid;
	int code = posix_spawnp(&pid, words->items[0], NULL, NULL, (char *const *)words->items,
				environ);

	if (!code)
		TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	signal(SIGCHLD, inherited);
	if (code == ENOENT)
		return error_hint(
			error_failure("cannot compile %s: there is no clang on PATH", path),
			"install clang, or give an object that was made elsewhere with "
			"`clang -target bpf -O2 -g -c`");
	if (code)
		return error_system(code, "cannot run clang");
	return status ? error_usage("clang could not compile %s", path) : NULL;
}

static struct error *compile(const struct handler_source *source, struct text *object)
{
	CLEANUP(workshop_close) struct workshop workshop = { 0 };
	struct strings words;

	TRY(workshop_open(&workshop));
	words = clang_command(&workshop, source);
	TRY(run_clang(&words, source->path));
	object->length = 0;
	return error_context(file_read(workshop.object, FILE_SIZE_LIMIT, object),
			     "clang made no object of %s", source->path);
}

static bool is_elf(const struct text *file)
{
	return file->length >= SELFMAG && memcmp(file->data, ELFMAG, SELFMAG) == 0;
}

static struct error *check_header(const char *path, const struct text *object)
{
	const char *cure = "compile it with `clang -target bpf -O2 -g -c`, or give its C source";
	const struct arch *arch;
	Elf64_Ehdr header;

	if (!is_elf(object))
		return error_hint(error_failure("%s is neither a BPF object nor C source", path),
				  "%s", cure);
	if (object->length < sizeof(header))
		return error_failure("%s is damaged: it ends within its ELF header", path);
	memcpy(&header, object->data, sizeof(header));
	if (header.e_ident[EI_DATA] == ELFDATA2MSB)
		return error_hint(error_failure("%s is for a big-endian machine", path), "%s",
				  cure);
	if (header.e_machine == EM_BPF)
		return NULL;
	arch = arch_from_elf_machine(header.e_machine);
	return error_hint(error_failure("%s is not a BPF object: it is for %s", path,
					arch ? arch->name : "another machine"),
			  "%s", cure);
}

struct error *handler_source_read(const struct handler_source *source, struct text *object,
				  bool *was_compiled)
{
	TRY(file_read(source->path, FILE_SIZE_LIMIT, object));
	*was_compiled = !is_elf(object) && !string_ends_with(source->path, ".o") &&
			strlen(text_string(object)) == object->length;
	if (*was_compiled)
		TRY(compile(source, object));
	return check_header(source->path, object);
}
