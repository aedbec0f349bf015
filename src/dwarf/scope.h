/* What is declared inside one function or inlined copy, as seen from an address in it. */
#pragma once

#include "dwarf/names.h"

struct declaration {
	const char *name; /* NULL for a parameter that has none */
	Dwarf_Die die;	  /* the copy's own, where it has one */
	bool is_parameter;
	bool is_concrete;
	unsigned depth; /* 0 in the function's outermost block */
};

struct scope {
	struct dies blocks; /* those around the address, outermost first: the function */
	/* Parameters in order, then locals, from the outermost block to the innermost. */
	VECTOR(struct declaration) declarations;
};

/* The vectors grow in `arena`. */
void scope_read(struct debuginfo *debuginfo, struct arena *arena, Dwarf_Die *function,
		uint64_t address, struct scope *scope);

/* A variable of any block of the function, whether or not it is around the address. */
bool scope_find_elsewhere(const struct scope *scope, const char *name, Dwarf_Die *variable);

/* A type that a block around the address declares; for an enumerator, its enumeration. */
bool scope_find_type(const struct scope *scope, enum name_kind kind, const char *name,
		     Dwarf_Die *type);
