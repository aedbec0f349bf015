/*
 * libdw inflates every section of a file when it opens it, with zlib, and knows neither zstd nor
 * relocations nor packages. So it never sees the real file. It is given an ELF image that has
 * only headers, whose sections are pointed at our own buffers, most of them still unfilled.
 */
#include <gelf.h>

#include "dwarf/internal.h"

enum {
	SECTION_NAME_SIZE = 20,
	RELEASE_INTERVAL = 4 << 20,
};

static const char section_names[DEBUG_SECTION_COUNT][SECTION_NAME_SIZE] = {
	[DEBUG_INFO] = ".debug_info",	      [DEBUG_TYPES] = ".debug_types",
	[DEBUG_ABBREV] = ".debug_abbrev",     [DEBUG_STR] = ".debug_str",
	[DEBUG_LINE_STR] = ".debug_line_str", [DEBUG_STR_OFFSETS] = ".debug_str_offsets",
	[DEBUG_ADDR] = ".debug_addr",	      [DEBUG_LINE] = ".debug_line",
	[DEBUG_RANGES] = ".debug_ranges",     [DEBUG_RNGLISTS] = ".debug_rnglists",
	[DEBUG_LOC] = ".debug_loc",	      [DEBUG_LOCLISTS] = ".debug_loclists",
};

struct header_image {
	Elf64_Ehdr header;
	Elf64_Shdr sections[1 + DEBUG_SECTION_COUNT + 1]; /* the null one, ours, and the names */
	char no_name[1];
	char names[DEBUG_SECTION_COUNT][SECTION_NAME_SIZE];
};

static void to_file_order(void *data, size_t size, Elf_Type type, unsigned encoding)
{
	Elf_Data both = { .d_buf = data, .d_type = type, .d_size = size, .d_version = EV_CURRENT };

	elf64_xlatetof(&both, &both, encoding);
}

static void write_headers(struct header_image *image, unsigned encoding)
{
	image->header = (Elf64_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, encoding, EV_CURRENT },
		.e_type = ET_DYN,
		.e_version = EV_CURRENT,
		.e_shoff = offsetof(struct header_image, sections),
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = ARRAY_LENGTH(image->sections),
		.e_shstrndx = DEBUG_SECTION_COUNT + 1,
	};
	for (unsigned i = 0; i < DEBUG_SECTION_COUNT; i++)
		image->sections[1 + i] = (Elf64_Shdr){ .sh_name = 1 + i * SECTION_NAME_SIZE,
						       .sh_type = SHT_PROGBITS };
	image->sections[DEBUG_SECTION_COUNT + 1] = (Elf64_Shdr){
		.sh_type = SHT_STRTAB,
		.sh_offset = offsetof(struct header_image, no_name),
		.sh_size = 1 + sizeof(image->names),
	};
	memcpy(image->names, section_names, sizeof(image->names));
	to_file_order(&image->header, sizeof(image->header), ELF_T_EHDR, encoding);
	to_file_order(image->sections, sizeof(image->sections), ELF_T_SHDR, encoding);
}

static bool start_libdw(struct arena *arena, struct debug_file *file)
{
	struct header_image *image = ARENA_NEW(arena, struct header_image);

	write_headers(image, file->big_endian ? ELFDATA2MSB : ELFDATA2LSB);
	file->elf = elf_memory((char *)image, sizeof(*image));
	for (unsigned i = 0; i < DEBUG_SECTION_COUNT; i++) {
		Elf_Data *data = elf_getdata(elf_getscn(file->elf, 1 + i), NULL);

		if (!data)
			return false;
		data->d_buf = (void *)file->sections[i].bytes.data;
		data->d_size = file->sections[i].bytes.size;
	}
	file->dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
	return file->dwarf;
}

struct debug_file *debug_file_create(struct debuginfo *debuginfo, struct object *object,
				     const char *suffix)
{
	struct debug_file *file = ARENA_MAKE(&debuginfo->arena, struct debug_file, .object = object,
					     .big_endian = object_is_big_endian(object));

	for (unsigned i = 0; i < DEBUG_SECTION_COUNT; i++) {
		const char *name =
			arena_format(&debuginfo->arena, "%s%s", section_names[i], suffix);
		struct section section;

		notice_warn(debuginfo->finder->notifier,
			    object_section_reserve(object, name, &section));
		file->sections[i] = (struct file_section){ section.bytes.size ? object : NULL, name,
							   section.bytes };
	}
	return file;
}

struct cursor debug_file_read(struct debuginfo *debuginfo, struct debug_file *file,
			      enum debug_section section)
{
	struct file_section *entry = &file->sections[section];

	if (entry->object) {
		struct error *error =
			object_section(entry->object, entry->name, &(struct section){ 0 });

		if (error)
			entry->bytes = (struct bytes){ 0 };
		notice_warn(debuginfo->finder->notifier, error);
		entry->object = NULL;
	}
	return cursor_over(entry->bytes, file->big_endian);
}

/* With the last byte a zero, every offset into the section starts a terminated string. */
static void drop_unterminated(struct bytes *strings)
{
	while (strings->size && strings->data[strings->size - 1])
		strings->size--;
}

const char *debug_file_string(const struct debug_file *file, enum debug_section section,
			      uint64_t offset)
{
	const struct bytes *strings = file ? &file->sections[section].bytes : NULL;

	return strings && offset < strings->size ? (const char *)strings->data + offset : NULL;
}

void unit_passed(struct debuginfo *debuginfo, const struct unit *unit)
{
	struct bytes *passed = &debuginfo->passed;

	if (!passed->size || passed->data + passed->size != unit->bytes.data)
		*passed = (struct bytes){ unit->bytes.data, 0 };
	passed->size += unit->bytes.size;
	if (passed->size >= RELEASE_INTERVAL) {
		object_release(unit->file->object, *passed);
		passed->size = 0;
	}
}

static void add_unit(struct debuginfo *debuginfo, struct unit unit)
{
	struct unit *kept;

	if (dwarf_cu_info(unit.public.die.cu, NULL, &unit.type, NULL, NULL, NULL, NULL, NULL) != 0)
		return;
	kept = arena_copy(&debuginfo->arena, &unit, sizeof(unit));
	VECTOR_PUSH(&debuginfo->units, kept);
	*table_slot_number(&debuginfo->units_by_handle, (uintptr_t)unit.public.die.cu) = kept;
}

static void add_units(struct debuginfo *debuginfo, struct debug_file *file, bool in_types)
{
	struct bytes section = file->sections[in_types ? DEBUG_TYPES : DEBUG_INFO].bytes;
	Dwarf_Off offset = 0, next, abbreviations, type_offset;
	uint8_t address_size, offset_size;
	uint64_t signature;
	Dwarf_Half version;
	size_t header_size;

	for (; dwarf_next_unit(file->dwarf, offset, &next, &header_size, &version, &abbreviations,
			       &address_size, &offset_size, in_types ? &signature : NULL,
			       in_types ? &type_offset : NULL) == 0 &&
	       next > offset && next <= section.size && next - offset <= UINT32_MAX;
	     offset = next) {
		struct unit unit = {
			.public = { .version = version,
				    .address_size = address_size,
				    .offset_size = offset_size,
				    .big_endian = file->big_endian,
				    .is_split = file->skeleton },
			.file = file,
			.id = file->id + ((uint64_t)in_types << ID_TYPES_SHIFT) + offset,
			.bytes = { section.data + offset, next - offset },
			.abbrev_offset = abbreviations,
		};

		if (header_size < unit.bytes.size &&
		    unit_die_at(&unit, header_size, &unit.public.die))
			add_unit(debuginfo, unit);
		/* Reading a header maps the pages around it too. */
		unit_passed(debuginfo, &unit);
	}
}

struct error *debug_file_open(struct debuginfo *debuginfo, struct debug_file *file)
{
	file->id = (uint64_t)debuginfo->files.count << ID_FILE_SHIFT;
	VECTOR_PUSH(&debuginfo->files, file);
	for (unsigned section = 0; section < DEBUG_LINE; section++)
		debug_file_read(debuginfo, file, section);
	drop_unterminated(&file->sections[DEBUG_STR].bytes);
	drop_unterminated(&file->sections[DEBUG_LINE_STR].bytes);
	if (!start_libdw(&debuginfo->arena, file))
		return error_failure("cannot read the DWARF of %s: %s", object_path(file->object),
				     dwarf_errmsg(-1));
	add_units(debuginfo, file, false);
	add_units(debuginfo, file, true);
	return NULL;
}
