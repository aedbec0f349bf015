#include "module/kernel_image.h"

#include <errno.h>
#include <fnmatch.h>

#include "base/memory.h"
#include "module/internal.h"

void module_set_kernel_image(struct module *module, const struct kernel_image *image)
{
	module->kernel = image;
}

const struct kernel_image *module_kernel(const struct module *module)
{
	return module->kernel;
}

struct btf_types *module_btf(struct module *module)
{
	const struct kernel_image *image = module->kernel;
	struct btf_types *base = image && image->base ? module_btf(image->base) : NULL;
	struct error *error;

	if (image && image->btf_path && !module->has_opened_btf && (base || !image->base)) {
		module->has_opened_btf = true;
		error = btf_types_open(image->btf_path, base, module_arch(module), &module->btf);
		if (error && error->system_code != ENOENT)
			notice(module->search->notifier, NOTICE_WARNING, "%s", error->message);
		error_free(error);
	}
	return image && !image->btf_path ? base : module->btf;
}

const struct kernel_tracepoint *module_tracepoint(const struct module *module, uint64_t id)
{
	if (module->kernel)
		FOR_EACH(tracepoint, &module->kernel->tracepoints)
			if (tracepoint->id == id)
				return tracepoint;
	return NULL;
}

static const char per_cpu[] = "it has a copy on each CPU";
static const char discarded[] = "it was needed only for initialization, and has been discarded";

/* A per-CPU variable's symbol is an offset, or the address of a template that is gone. */
static const char *absence(struct module *module, uint64_t address)
{
	static const struct {
		const char *start, *end, *section, *reason;
	} parts[] = {
		{ "__per_cpu_start", "__per_cpu_end", ".data..percpu", per_cpu },
		{ "__init_begin", "__init_end", ".init.", discarded },
		{ "_sinittext", "_einittext", ".init.", discarded },
	};
	struct symbols *symbols = module_symbols(module);
	const char *section = "";
	struct range range;

	object_section_at(module->object, address, &section, &range);
	for (size_t i = 0; i < ARRAY_LENGTH(parts); i++) {
		const struct symbol *start = symbols_named(symbols, parts[i].start);
		const struct symbol *end = symbols_named(symbols, parts[i].end);

		if (string_starts_with(section, parts[i].section) ||
		    (start && end && address >= start->address && address < end->address))
			return parts[i].reason;
	}
	return NULL;
}

const char *kernel_run_time_address(struct module *module, uint64_t address, uint64_t *result)
{
	const char *reason = absence(module, address);

	if (reason)
		return reason;
	FOR_EACH(placement, &module->kernel->placements) {
		if (range_contains(placement->link, address)) {
			*result = address - placement->link.start + placement->start;
			return NULL;
		}
	}
	return "the kernel has not loaded that address";
}

const char *kernel_hook_obstacle(struct module *module, uint64_t address)
{
	const char *reason;

	if (module_tracepoint(module, address))
		return NULL;
	reason = kernel_run_time_address(module, address, &address);
	if (reason)
		return reason;
	if (ranges_contain(module->kernel->blacklist, address))
		return "it is on the kernel's blacklist of code that kprobes themselves need";
	return NULL;
}

bool tracepoint_matches(const struct kernel_tracepoint *tracepoint, const char *group,
			const char *name)
{
	return fnmatch(group, tracepoint->group, 0) == 0 && fnmatch(name, tracepoint->name, 0) == 0;
}
