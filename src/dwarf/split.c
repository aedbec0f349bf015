/* Split DWARF: the program keeps a skeleton of each unit, and a .dwo or a .dwp has the DIEs. */
#include "dwarf/internal.h"

/* The section that a column of a package's index stands for. */
static bool column_section(uint32_t column, bool is_standard, enum debug_section *section)
{
	static const struct {
		uint32_t column;
		enum debug_section gnu, standard;
	} columns[] = {
		{ DW_SECT_INFO, DEBUG_INFO, DEBUG_INFO },
		{ DW_SECT_ABBREV, DEBUG_ABBREV, DEBUG_ABBREV },
		{ DW_SECT_LINE, DEBUG_LINE, DEBUG_LINE },
		{ DW_SECT_LOCLISTS, DEBUG_LOC, DEBUG_LOCLISTS },
		{ DW_SECT_STR_OFFSETS, DEBUG_STR_OFFSETS, DEBUG_STR_OFFSETS },
		{ DW_SECT_RNGLISTS, DEBUG_RNGLISTS, DEBUG_RNGLISTS },
	};

	for (size_t i = 0; i < ARRAY_LENGTH(columns); i++) {
		if (columns[i].column == column) {
			*section = is_standard ? columns[i].standard : columns[i].gnu;
			return true;
		}
	}
	return false;
}

static struct bytes part_of(struct bytes whole, uint64_t offset, uint64_t size)
{
	struct cursor cursor = cursor_over(whole, false);

	cursor_seek(&cursor, offset);
	return cursor_bytes(&cursor, MIN(size, cursor_left(&cursor)));
}

static uint32_t word_at(struct cursor table, uint64_t index)
{
	cursor_seek(&table, index * sizeof(uint32_t));
	return cursor_u32(&table);
}

/* The row, from 1, of the unit with a signature; 0 if the package lacks it. */
static uint32_t find_row(struct cursor signatures, struct cursor rows, uint64_t signature)
{
	for (uint64_t slot = 0; cursor_left(&signatures); slot++)
		if (cursor_u64(&signatures) == signature)
			return word_at(rows, slot);
	return 0;
}

/* Cuts a package's sections down to one unit's parts of them. */
static bool narrow_to_unit(struct debug_file *file, struct bytes index, uint64_t signature,
			   bool is_standard)
{
	struct cursor cursor = cursor_over(index, file->big_endian), signatures, rows, columns,
		      offsets;
	uint64_t column_count = word_at(cursor, 1), unit_count = word_at(cursor, 2);
	uint64_t slot_count = word_at(cursor, 3), row;
	enum debug_section section;

	cursor_skip(&cursor, 4 * sizeof(uint32_t));
	signatures = cursor_slice(&cursor, slot_count * sizeof(uint64_t));
	rows = cursor_slice(&cursor, slot_count * sizeof(uint32_t));
	columns = cursor_slice(&cursor, column_count * sizeof(uint32_t));
	offsets = cursor_slice(&cursor, unit_count * columns.size);
	cursor = cursor_slice(&cursor, offsets.size);
	row = find_row(signatures, rows, signature);
	for (uint64_t cell = (row - 1) * column_count; row && cursor_left(&columns); cell++)
		if (column_section(cursor_u32(&columns), is_standard, &section))
			file->sections[section].bytes =
				part_of(file->sections[section].bytes, word_at(offsets, cell),
					word_at(cursor, cell));
	file->sections[DEBUG_TYPES].bytes = (struct bytes){ 0 };
	return row;
}

static uint64_t signature_of(struct unit *unit)
{
	uint64_t signature = 0;

	dwarf_cu_info(unit->public.die.cu, NULL, NULL, NULL, NULL, &signature, NULL, NULL);
	return signature;
}

static struct unit *open_split(struct debuginfo *debuginfo, struct unit *skeleton,
			       struct object *object)
{
	struct debug_file *file = debug_file_create(debuginfo, object, ".dwo");
	size_t first = debuginfo->units.count;
	uint64_t signature = signature_of(skeleton);
	struct section index;

	error_free(object_section(object, ".debug_cu_index", &index));
	if (index.bytes.size &&
	    !narrow_to_unit(file, index.bytes, signature, skeleton->public.version >= 5))
		return NULL;
	file->skeleton = skeleton;
	file->sections[DEBUG_ADDR].bytes = part_of(skeleton->file->sections[DEBUG_ADDR].bytes,
						   skeleton->addr_base, UINT64_MAX);
	error_free(debug_file_open(debuginfo, file));
	for (size_t i = first; i < debuginfo->units.count; i++) {
		struct unit *unit = debuginfo->units.items[i];

		if (unit->type == DW_UT_split_compile && signature_of(unit) == signature)
			return unit_prepare(unit);
	}
	debuginfo->units.count = first; /* the file is from another build */
	return NULL;
}

static const char *string_of(struct unit *unit, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr(&unit->public.die, name, &attribute));
}

static void seek_split(struct debuginfo *debuginfo, struct unit *skeleton)
{
	const char *name =
		string_of(skeleton, DW_AT_dwo_name) ?: string_of(skeleton, DW_AT_GNU_dwo_name);
	const char *directory = string_of(skeleton, DW_AT_comp_dir) ?: ".";
	struct debuginfo_finder *finder = debuginfo->finder;
	struct object *object;

	if (!name)
		return;
	for (unsigned attempt = 0;
	     !skeleton->split && (object = finder->find_split(finder, directory, name, attempt));
	     attempt++)
		skeleton->split = open_split(debuginfo, skeleton, object);
	if (skeleton->split || debuginfo->has_missed_split)
		return;
	debuginfo->has_missed_split = true;
	notice(finder->notifier, NOTICE_WARNING,
	       "%s has split debug info, but no %s of the same build is in %s or beside it: "
	       "name the folder of its .dwo or .dwp files with --debug-dir",
	       object_path(debuginfo->object), name, directory);
}

struct unit *unit_with_dies(struct debuginfo *debuginfo, struct unit *unit)
{
	if (unit->type == DW_UT_skeleton && !unit->file->id && !unit->has_sought_split) {
		unit->has_sought_split = true;
		seek_split(debuginfo, unit_prepare(unit));
	}
	return unit->split ?: unit;
}
