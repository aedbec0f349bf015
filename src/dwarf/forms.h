/* How attributes are stored, for the readers that do without libdw. */
#pragma once

#include "dwarf/internal.h"

enum {
	FORM_SIZE_VARIES = -1
};

int form_size(unsigned form, const struct debuginfo_unit *unit);

/* Passes one value. Returns it if it is a number of some kind, and else 0. */
uint64_t form_read(struct cursor *cursor, unsigned form, const struct debuginfo_unit *unit);

/* Passes one value. Returns it if it is a string, and else NULL. The unit must be prepared. */
const char *form_read_string(struct cursor *cursor, unsigned form, const struct unit *unit,
			     const struct debug_file *shared);

/* Passes one value. Returns the number of the DIE that it refers to, or 0. */
uint64_t form_read_reference(struct cursor *cursor, unsigned form, const struct unit *unit,
			     const struct debug_file *shared);

/* Nearly all of these numbers take one byte. */
static inline uint64_t read_small_uleb128(struct cursor *cursor)
{
	if (cursor_left(cursor) && cursor->data[cursor->offset] < 0x80)
		return cursor->data[cursor->offset++];
	return cursor_uleb128(cursor);
}
