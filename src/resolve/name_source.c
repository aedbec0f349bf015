#include "resolve/name_source.h"

#include "resolve/dwarf_source.h"

struct missing_source {
	struct name_source source;
	struct module *module;
};

static void explain_missing(struct name_source *self, UNUSED const char *name, UNUSED bool is_type,
			    struct error *error)
{
	error_hint(error, "without debug info there are registers (%%di), arguments by position "
			  "($arg1) and symbols (@name)");
	module_explain_missing_debuginfo(CONTAINER_OF(self, struct missing_source, source)->module,
					 error);
}

struct name_source *name_source_open(struct expr_builder *builder, const struct site *site)
{
	if (module_debuginfo(site->module))
		return dwarf_source_open(builder, site);
	return &ARENA_MAKE(builder->arena, struct missing_source, .source.explain = explain_missing,
			   .module = site->module)
			->source;
}

const struct expr *symbol_address(struct expr_builder *builder, const struct site *site,
				  const char *name)
{
	const struct symbol *symbol = symbols_named(module_symbols(site->module), name);

	if (!symbol || symbol->kind == SYMBOL_THREAD_LOCAL)
		return NULL;
	return expr_address(builder, symbol->address);
}

enum address_space name_source_space(UNUSED const struct site *site)
{
	return SPACE_USER;
}
