#include "dwarf/forms.h"

int form_size(unsigned form, const struct debuginfo_unit *unit)
{
	switch (form) {
	case DW_FORM_flag_present:
	case DW_FORM_implicit_const:
		return 0;
	case DW_FORM_data1:
	case DW_FORM_ref1:
	case DW_FORM_flag:
	case DW_FORM_strx1:
	case DW_FORM_addrx1:
		return 1;
	case DW_FORM_data2:
	case DW_FORM_ref2:
	case DW_FORM_strx2:
	case DW_FORM_addrx2:
		return 2;
	case DW_FORM_strx3:
	case DW_FORM_addrx3:
		return 3;
	case DW_FORM_data4:
	case DW_FORM_ref4:
	case DW_FORM_ref_sup4:
	case DW_FORM_strx4:
	case DW_FORM_addrx4:
		return 4;
	case DW_FORM_data8:
	case DW_FORM_ref8:
	case DW_FORM_ref_sup8:
	case DW_FORM_ref_sig8:
		return 8;
	case DW_FORM_data16:
		return 16;
	case DW_FORM_addr:
		return (int)unit->address_size;
	case DW_FORM_ref_addr:
		return (int)(unit->version == 2 ? unit->address_size : unit->offset_size);
	case DW_FORM_strp:
	case DW_FORM_line_strp:
	case DW_FORM_strp_sup:
	case DW_FORM_sec_offset:
	case DW_FORM_GNU_ref_alt:
	case DW_FORM_GNU_strp_alt:
		return (int)unit->offset_size;
	default:
		return FORM_SIZE_VARIES;
	}
}

static uint64_t read_varying(struct cursor *cursor, unsigned form)
{
	switch (form) {
	case DW_FORM_udata:
	case DW_FORM_ref_udata:
	case DW_FORM_strx:
	case DW_FORM_addrx:
	case DW_FORM_loclistx:
	case DW_FORM_rnglistx:
	case DW_FORM_GNU_addr_index:
	case DW_FORM_GNU_str_index:
		return read_small_uleb128(cursor);
	case DW_FORM_sdata:
		return (uint64_t)cursor_sleb128(cursor);
	case DW_FORM_string:
		cursor_string(cursor);
		return 0;
	case DW_FORM_exprloc:
	case DW_FORM_block:
		cursor_skip(cursor, read_small_uleb128(cursor));
		return 0;
	case DW_FORM_block1:
		cursor_skip(cursor, cursor_u8(cursor));
		return 0;
	case DW_FORM_block2:
		cursor_skip(cursor, cursor_u16(cursor));
		return 0;
	case DW_FORM_block4:
		cursor_skip(cursor, cursor_u32(cursor));
		return 0;
	default:
		cursor_fail(cursor);
		return 0;
	}
}

uint64_t form_read(struct cursor *cursor, unsigned form, const struct debuginfo_unit *unit)
{
	int size;

	if (form == DW_FORM_indirect)
		form = (unsigned)cursor_uleb128(cursor);
	size = form_size(form, unit);
	if (size == 4) /* the commonest, for which the compiler then makes a single load */
		return cursor_u32(cursor);
	if (size == FORM_SIZE_VARIES)
		return read_varying(cursor, form);
	if (size > 0 && size <= 8)
		return cursor_unsigned(cursor, (size_t)size);
	cursor_skip(cursor, (uint64_t)size);
	return form == DW_FORM_flag_present;
}

static const char *indexed_string(const struct unit *unit, uint64_t index)
{
	struct cursor offsets =
		cursor_over(unit->file->sections[DEBUG_STR_OFFSETS].bytes, unit->public.big_endian);
	uint64_t offset;

	cursor_seek(&offsets, unit->str_offsets_base + index * unit->public.offset_size);
	offset = form_read(&offsets, DW_FORM_sec_offset, &unit->public);
	return offsets.failed ? NULL : debug_file_string(unit->file, DEBUG_STR, offset);
}

const char *form_read_string(struct cursor *cursor, unsigned form, const struct unit *unit,
			     const struct debug_file *shared)
{
	uint64_t value;

	if (form == DW_FORM_string)
		return cursor_string(cursor);
	value = form_read(cursor, form, &unit->public);
	switch (form) {
	case DW_FORM_strp:
		return debug_file_string(unit->file, DEBUG_STR, value);
	case DW_FORM_line_strp:
		return debug_file_string(unit->file, DEBUG_LINE_STR, value);
	case DW_FORM_GNU_strp_alt:
		return debug_file_string(shared, DEBUG_STR, value);
	case DW_FORM_strx:
	case DW_FORM_strx1:
	case DW_FORM_strx2:
	case DW_FORM_strx3:
	case DW_FORM_strx4:
	case DW_FORM_GNU_str_index:
		return indexed_string(unit, value);
	default:
		return NULL;
	}
}

uint64_t form_read_reference(struct cursor *cursor, unsigned form, const struct unit *unit,
			     const struct debug_file *shared)
{
	uint64_t value = form_read(cursor, form, &unit->public);

	switch (form) {
	case DW_FORM_ref1:
	case DW_FORM_ref2:
	case DW_FORM_ref4:
	case DW_FORM_ref8:
	case DW_FORM_ref_udata:
		return unit->id + value;
	case DW_FORM_ref_addr:
		return unit->file->id + value;
	case DW_FORM_GNU_ref_alt:
		return shared ? shared->id + value : 0;
	default:
		return 0;
	}
}
