/* What names the kernel's addresses: its list of symbols, and a vmlinux if the user gave one. */
#pragma once

#include "stack/files.h"
#include "stack/packing.h"
#include "stack/regions.h"

/* A module, and what to take from a recorded address to get one of its own. */
struct shifted_module {
	struct module *module;
	uint64_t bias;
};

/* Zeroed, it has sought nothing yet. */
struct kernel_names {
	bool was_sought;
	struct text list;
	struct shifted_module listed, vmlinux;
	struct bytes running_build_id; /* where the list is this machine's */
};

void kernel_names_free(struct kernel_names *names);

/*
 * The best module for an address; its `module` is NULL if there is none. `space` has the kernel's
 * recorded mappings, if any.
 */
struct shifted_module kernel_names_at(struct kernel_names *names, struct files *files,
				      const struct regions *space, uint64_t address);

/* The running kernel, as perf would record its mapping. */
bool kernel_names_running(struct kernel_names *names, struct files *files, struct mapping *mapping);

MUST_CHECK struct error *kernel_names_pack(struct kernel_names *names, struct packing *packing);
