#include "arch/arch.h"

#include <fnmatch.h>
#include <string.h>

#define ARCHITECTURES(ROW)                                                                         \
	ROW(arch_x86_64)                                                                           \
	ROW(arch_i386)                                                                             \
	ROW(arch_arm64)                                                                            \
	ROW(arch_arm)

#define DECLARATION(name) extern const struct arch name;
#define ADDRESS(name) &(name),
ARCHITECTURES(DECLARATION)
static const struct arch *const architectures[] = { ARCHITECTURES(ADDRESS) NULL };

static bool matches(const char *pattern, const char *name)
{
	return pattern && fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

const struct arch *arch_from_elf_machine(unsigned machine)
{
	const struct arch *const *arch = architectures;

	while (*arch && (*arch)->elf_machine != machine)
		arch++;
	return *arch;
}

const struct arch *arch_from_name(const char *name)
{
	const struct arch *const *arch = architectures;

	while (*arch && !matches((*arch)->machines, name))
		arch++;
	return *arch;
}

/* The registers come first, as a 64-bit kernel may run a 32-bit loader. */
const struct arch *arch_from_signs(uint64_t sampled_registers, const char *file_name)
{
	const struct arch *const *arch;

	for (arch = architectures; *arch; arch++)
		if ((*arch)->signs.mask &&
		    (sampled_registers & (*arch)->signs.mask) == (*arch)->signs.value)
			return *arch;
	for (arch = architectures; *arch && !matches((*arch)->signs.loaders, file_name);)
		arch++;
	return *arch;
}

const struct arch *arch_any_wide(void)
{
	return &arch_x86_64;
}

const struct arch *arch_host(void)
{
	return arch_from_name(DWARFTAP_HOST_MACHINE);
}

const struct arch_register *arch_register_by_number(const struct arch *arch, unsigned number)
{
	for (size_t i = 0; i < arch->register_count; i++)
		if (arch->registers[i].number == number)
			return &arch->registers[i];
	return NULL;
}

const struct arch_register *arch_register_by_name(const struct arch *arch, const char *name)
{
	for (size_t i = 0; i < arch->register_count; i++)
		if (strcmp(arch->registers[i].name, name) == 0 ||
		    strcmp(arch->registers[i].tracefs_name, name) == 0)
			return &arch->registers[i];
	return NULL;
}

const struct arch_register *arch_register_in_kernel(const struct arch *process, unsigned number,
						    const struct arch *kernel)
{
	const struct arch_register *own = arch_register_by_number(process, number);

	if (!own || process == kernel)
		return own;
	if (kernel->compat != process)
		return NULL;
	for (size_t i = 0; i < kernel->register_count; i++)
		if (kernel->registers[i].perf_index == own->perf_index)
			return &kernel->registers[i];
	return NULL;
}
