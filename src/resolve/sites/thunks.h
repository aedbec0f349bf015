/* C++ thunks, through which a virtual call reaches a method from a base at another address. */
#pragma once

#include "module/module.h"

/* It adds to `this` a constant, and then any word at an offset in the virtual table. */
struct thunk {
	const struct symbol *method;
	int64_t offset, table_offset;
	bool is_virtual;
	bool adjusts_result;
};

bool symbol_is_thunk(const struct symbol *symbol);

/* Reads the symbol's name. False for anything but a thunk to a method that the module has. */
bool thunk_describe(struct module *module, const struct symbol *symbol, struct thunk *thunk);

/*
 * Whether a thunk does the method's work itself, in a way that the debug info does not show. gcc
 * inlines a small method into its thunks, and describes none of them.
 */
bool thunk_hides_copy(struct module *module, uint64_t address, const struct thunk *thunk);
