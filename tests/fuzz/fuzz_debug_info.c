/* An ELF file with its DWARF: probes on all its functions, planned and compiled. */
#include "fuzz.h"

#include "bpfgen/bpfgen.h"

struct one_module {
	struct module_finder finder;
	struct modules modules;
};

static struct error *find(struct module_finder *self, UNUSED const struct point_spec *point,
			  struct module_lists *lists)
{
	*lists = (struct module_lists){ &CONTAINER_OF(self, struct one_module, finder)->modules, 1,
					1 };
	return NULL;
}

static bool find_no_member(UNUSED struct bpf_environment *self, UNUSED const char *type,
			   UNUSED const char *path, UNUSED uint32_t *offset)
{
	return false;
}

static struct error *compile(struct module *module, const char *probe)
{
	static const struct plan_options options = {
		.sites = { .limit = 100 },
		.values = { .string_limit = 32, .array_limit = 4 },
	};
	struct bpf_environment environment = { .kernel = arch_from_name("x86_64"),
					       .find_member = find_no_member,
					       .ring_size = 1 << 20 };
	struct one_module only = { .finder = { .find = find }, .modules = { &module, 1, 1 } };
	AUTO_ARENA struct arena arena = { 0 };
	struct compilation compilation;
	struct blueprint blueprint;
	struct probe_spec spec;

	TRY(spec_parse_probe(&arena, probe, &spec));
	TRY(blueprint_make(&arena, &(struct probe_specs){ &spec, 1, 1 }, &only.finder, &options,
			   &blueprint));
	return bpfgen_compile(&arena, &blueprint, &environment, &compilation);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const probes[] = { "* $vars", "*%return $retval $params",
					      "charge:2 $vars" };
	static const struct search_paths no_files = { .root = "/nonexistent" };
	struct module *module;
	struct object *object;

	if (!succeeded(object_open_memory("input", (struct bytes){ data, size }, &object)))
		return 0;
	module = module_from_object(object, "input", &no_files);
	for (size_t i = 0; i < ARRAY_LENGTH(probes); i++)
		error_free(compile(module, probes[i]));
	module_close(module);
	return 0;
}
