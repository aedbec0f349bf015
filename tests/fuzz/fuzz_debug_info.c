/* An ELF file with its DWARF and markers: listed as funcs, lines and vars do, and then probed. */
#include "fuzz.h"

#include "resolve/names/variables.h"
#include "resolve/sites/catalog.h"
#include "resolve/sites/excerpt.h"

static void probe(struct arena *arena, struct module *module, const char *point, const char *rest)
{
	struct probe_spec spec;

	if (succeeded(spec_parse_probe(arena, arena_format(arena, "%s%s", point, rest), &spec)))
		fuzz_compile(module, &spec);
}

static void list_variables(struct arena *arena, struct module *module, const char *text)
{
	struct sites sites = { 0 };
	struct point_spec point;

	if (!succeeded(spec_parse_point(arena, text, &point)))
		return;
	error_free(sites_find(arena, module, &point, &(struct site_options){ .limit = 8 }, &sites));
	FOR_EACH(site, &sites)
		variables_at(arena, site, &(struct listing_options){ .globals = true },
			     &(struct listed_variables){ 0 });
}

static void examine(struct arena *arena, struct module *module, const char *point)
{
	static const char *const probes[] = { " $vars", "%return $retval $params", ":2 $vars",
					      " $arg1 $arg2 $arg3" };
	struct line_range range;

	if (succeeded(line_range_parse(arena, point, &range)))
		error_free(excerpts_find(arena, module, &range, &(struct excerpts){ 0 }));
	list_variables(arena, module, point);
	for (size_t i = 0; i < ARRAY_LENGTH(probes); i++)
		probe(arena, module, point, probes[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct point_spec all = { .function = "*", .has_wildcards = true };
	AUTO_ARENA struct arena arena = { 0 };
	struct catalog catalog = { 0 };
	struct module *module;
	struct object *object;

	if (!succeeded(object_open_memory("input", (struct bytes){ data, size }, &object)))
		return 0;
	module = module_from_object(object, "input", &fuzz_no_files);
	catalog_list(&arena, module, &all, false, &catalog);
	/* A byte of the ELF header's padding picks the function. */
	if (catalog.count)
		examine(&arena, module, catalog.items[data[EI_PAD] % catalog.count].point);
	module_close(module);
	return 0;
}
