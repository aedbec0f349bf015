/* DWARF's types in the one type model. Each is made once, on first use. */
#pragma once

#include "dwarf/debuginfo.h"
#include "types/type.h"

struct dwarf_types;

/* The debug info must outlive the result. */
struct dwarf_types *dwarf_types_create(struct debuginfo *debuginfo, const struct arch *arch);
void dwarf_types_free(struct dwarf_types *types);

/* The type that a DIE defines. Never NULL: what is damaged is TYPE_UNKNOWN. */
const struct type *dwarf_type(struct dwarf_types *types, Dwarf_Die *die);

/* The type of a variable or a member, or that which a function returns. */
const struct type *dwarf_type_of(struct dwarf_types *types, Dwarf_Die *die);

/* The language that a DIE was written in. */
enum language dwarf_language(struct debuginfo *debuginfo, Dwarf_Die *die);
