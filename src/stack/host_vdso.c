/*
 * Our own vdso is in our memory. The one for 32-bit processes exists only in such a process, so an
 * empty 32-bit program is loaded, stopped before its first instruction, read and killed.
 */
#include "stack/host_vdso.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

enum {
	MAPS_LIMIT = 16 << 20,
	VDSO_LIMIT = 1 << 20,
	PROGRAM_ADDRESS = 0x100000,
};

static bool find_vdso(const char *process, struct range *range)
{
	AUTO_FREE char *path = string_format("/proc/%s/maps", process);
	AUTO_TEXT struct text maps = { 0 };
	const char *line;
	char *end;

	error_free(file_read(path, MAPS_LIMIT, &maps));
	line = strstr(text_string(&maps), " [vdso]\n");
	if (!line)
		return false;
	while (line > maps.data && line[-1] != '\n')
		line--;
	range->start = strtoull(line, &end, 16);
	range->end = strtoull(end + 1, NULL, 16);
	return range->end - range->start <= VDSO_LIMIT;
}

static struct object *read_vdso(const char *process)
{
	AUTO_FREE char *path = string_format("/proc/%s/mem", process);
	AUTO_CLOSE int memory = open(path, O_RDONLY | O_CLOEXEC);
	AUTO_FREE uint8_t *image = NULL;
	struct object *object = NULL;
	struct range range;
	size_t size;

	if (memory < 0 || !find_vdso(process, &range))
		return NULL;
	size = range.end - range.start;
	image = memory_allocate(size, 1);
	if (pread(memory, image, size, (off_t)range.start) == (ssize_t)size)
		error_free(object_open_memory("[vdso]", (struct bytes){ image, size }, &object));
	return object;
}

static bool write_empty_program(int descriptor, const struct arch *arch)
{
	struct {
		Elf32_Ehdr header;
		Elf32_Phdr segment;
	} program = {
		.header = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS32,
					 ELFDATA2LSB, EV_CURRENT },
			    .e_type = ET_EXEC,
			    .e_machine = arch->elf_machine,
			    .e_version = EV_CURRENT,
			    .e_entry = PROGRAM_ADDRESS,
			    .e_phoff = sizeof(Elf32_Ehdr),
			    .e_flags = arch->elf_flags,
			    .e_ehsize = sizeof(Elf32_Ehdr),
			    .e_phentsize = sizeof(Elf32_Phdr),
			    .e_phnum = 1 },
		.segment = { .p_type = PT_LOAD,
			     .p_vaddr = PROGRAM_ADDRESS,
			     .p_filesz = sizeof(program),
			     .p_memsz = sizeof(program),
			     .p_flags = PF_R },
	};

	return descriptor_write(descriptor, &program, sizeof(program)) == 0;
}

static struct object *read_compat_vdso(const struct arch *arch)
{
	AUTO_CLOSE int program = memfd_create("vdso", MFD_CLOEXEC);
	AUTO_FREE char *process = NULL;
	char name[] = "vdso", *arguments[] = { name, NULL };
	struct object *object;
	pid_t child;
	int status;

	if (program < 0 || !write_empty_program(program, arch) || (child = fork()) < 0)
		return NULL;
	if (child == 0) {
		if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0)
			fexecve(program, arguments, arguments + 1);
		_exit(EXIT_FAILURE);
	}
	if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) != child || !WIFSTOPPED(status))
		return NULL;
	process = string_format("%d", child);
	object = WSTOPSIG(status) == SIGTRAP ? read_vdso(process) : NULL;
	kill(child, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
	return object;
}

struct object *host_vdso_open(const struct arch *arch)
{
	if (arch == arch_host())
		return read_vdso("self");
	return arch_host() && arch == arch_host()->compat ? read_compat_vdso(arch) : NULL;
}
