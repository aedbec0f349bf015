/* An ELF file of any architecture. All that it hands out lives until it is closed. */
#pragma once

#include "arch/arch.h"
#include "base/error.h"

struct object;

MUST_CHECK struct error *object_open(const char *path, struct object **object);

/* An image in memory, such as a vdso, which is copied. */
MUST_CHECK struct error *object_open_memory(const char *name, struct bytes image,
					    struct object **object);
void object_close(struct object *object);

const char *object_path(const struct object *object);
int object_descriptor(const struct object *object); /* -1 for an image in memory */
const struct arch *object_arch(const struct object *object);

/* Empty or NULL where the file has none. */
struct bytes object_build_id(const struct object *object);
const char *object_interpreter(const struct object *object);
const char *object_soname(const struct object *object);

struct section {
	uint64_t address;
	struct bytes bytes; /* empty if the file lacks the section or its contents */
};

/* Inflates the section on first use. */
MUST_CHECK struct error *object_section(struct object *object, const char *name,
					struct section *section);

/* Between link-time addresses and file offsets, through the PT_LOAD that holds them. */
bool object_address_to_offset(const struct object *object, uint64_t address, uint64_t *offset);
bool object_offset_to_address(const struct object *object, uint64_t offset, uint64_t *address);

/* The file's contents from a link-time address to the end of its segment; empty if none. */
struct bytes object_bytes_at(const struct object *object, uint64_t address);
