#include <string.h>

#include "object/internal.h"

static const struct {
	const struct arch *arch;
	unsigned relocation;
} kinds[] = {
	{ &arch_x86_64, R_X86_64_GLOB_DAT },
	{ &arch_i386, R_386_GLOB_DAT },
	{ &arch_arm64, R_AARCH64_GLOB_DAT },
	{ &arch_arm, R_ARM_GLOB_DAT },
};

static bool find_in(const struct object *object, const struct object_section *relocations,
		    unsigned kind, const char *name, uint64_t *address)
{
	size_t link = relocations->header.sh_link;
	GElf_Rela entry;
	GElf_Sym symbol;

	if (link >= object->sections.count || !(relocations->header.sh_flags & SHF_ALLOC))
		return false;
	for (size_t i = 0; object_relocation(object, relocations, i, &entry); i++) {
		const char *found;

		if (GELF_R_TYPE(entry.r_info) != kind ||
		    !gelf_getsym(object_table(object, link), (int)GELF_R_SYM(entry.r_info),
				 &symbol))
			continue;
		found = elf_strptr(object->elf, object->sections.items[link].header.sh_link,
				   symbol.st_name);
		if (found && strcmp(found, name) == 0) {
			*address = entry.r_offset;
			return true;
		}
	}
	return false;
}

bool object_variable_slot(const struct object *object, const char *name, uint64_t *address)
{
	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++)
		FOR_EACH(section, &object->sections)
			if (kinds[i].arch == object->arch &&
			    find_in(object, section, kinds[i].relocation, name, address))
				return true;
	return false;
}
