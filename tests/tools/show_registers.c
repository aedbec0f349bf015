/* show_registers ARCH: prints the architecture's table of registers. */
#include <stdio.h>

#include "arch/arch.h"

int main(int count, char **arguments)
{
	const struct arch *arch = count == 2 ? arch_from_name(arguments[1]) : NULL;

	if (!arch)
		return 2;
	for (size_t i = 0; i < arch->register_count; i++) {
		const struct arch_register *row = &arch->registers[i];

		printf("%u %s %s %u %u\n", row->number, row->name, row->tracefs_name,
		       row->perf_index, row->pt_regs_offset);
	}
	return 0;
}
