/* A module's symbols, merged from every table that its files have. */
#pragma once

#include "base/common.h"

enum symbol_kind {
	SYMBOL_FUNCTION,
	SYMBOL_INDIRECT_FUNCTION, /* an IFUNC: the address is that of its resolver */
	SYMBOL_DATA,
	SYMBOL_THREAD_LOCAL, /* the address is an offset into the module's block */
};

struct symbol {
	const char *name; /* as linked: mangled, and with any suffix such as .cold */
	uint64_t address, size;
	enum symbol_kind kind;
	bool is_global;
};

struct symbols;

/* The symbol that covers a link-time address, or NULL. Among aliases, the best-known name. */
const struct symbol *symbols_at(struct symbols *symbols, uint64_t address);

/* The symbol of exactly this name that a linker would choose, or NULL. */
const struct symbol *symbols_named(struct symbols *symbols, const char *name);
