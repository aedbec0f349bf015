#include "arch/arch.h"

#include <fnmatch.h>
#include <string.h>

/* The patterns match what kernels and recorders call the machine. */
static const struct {
	const char *pattern;
	const struct arch *arch;
} architectures[] = {
	{ "@(x86_64|amd64)", &arch_x86_64 },
	{ "@(i[3-6]86|x86)", &arch_i386 },
	{ "@(aarch64*|arm64)", &arch_arm64 },
	{ "arm*", &arch_arm },
};

const struct arch *arch_from_elf_machine(unsigned machine)
{
	for (size_t i = 0; i < ARRAY_LENGTH(architectures); i++)
		if (architectures[i].arch->elf_machine == machine)
			return architectures[i].arch;
	return NULL;
}

const struct arch *arch_from_name(const char *name)
{
	for (size_t i = 0; i < ARRAY_LENGTH(architectures); i++)
		if (fnmatch(architectures[i].pattern, name, FNM_EXTMATCH) == 0)
			return architectures[i].arch;
	return NULL;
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
