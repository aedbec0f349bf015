/* PLT entries, which no symbol table names. */
#pragma once

#include "object/object.h"
#include "object/symbols.h"

/* Appends a symbol NAME@plt for each entry to a heap vector. The names are made in `arena`. */
void stubs_find(struct object *object, struct arena *arena, struct symbol_list *symbols);

/* The slot that the code at `address` jumps through, if that is all it does, as in a PLT; or 0. */
uint64_t stub_slot_at(const struct object *object, uint64_t address);
