/* PLT entries, which no symbol table names. */
#pragma once

#include "object/object.h"
#include "object/symbols.h"

/* Appends a symbol NAME@plt for each entry to a heap vector. The names are made in `arena`. */
void stubs_find(struct object *object, struct arena *arena, struct symbol_list *symbols);
