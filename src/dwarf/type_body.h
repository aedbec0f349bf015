/* The part of a DWARF type that is loaded on first use. */
#pragma once

#include "dwarf/types.h"

/* Reads the children of the DIE that `type` was made from. */
const struct type_body *dwarf_type_body(struct dwarf_types *types, struct arena *arena,
					const struct type *type, Dwarf_Die *die);
