/* Location lists of DWARF 4 and 5, with gcc's views. */
#pragma once

#include "dwarf/location.h"

/* The expression that the list in `attribute` of `die` has for the point; empty if none. */
struct bytes location_list_find(const struct code_point *point, Dwarf_Die *die,
				Dwarf_Attribute *attribute);
