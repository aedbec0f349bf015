/* Works out what is known of an address, the first time that it is seen. */
#include "base/memory.h"
#include "stack/internal.h"
#include "unwind/describe.h"

static const struct frame_step no_code = { .kind = UNWIND_NO_CODE };

static struct arena *arena_of(struct tracker *tracker)
{
	return &tracker->files.arena;
}

static const struct symbol *function_at(struct module *module, uint64_t address)
{
	const struct symbol *symbol = symbols_at(module_symbols(module), address);

	return symbol && symbol->kind <= SYMBOL_INDIRECT_FUNCTION ? symbol : NULL;
}

static uint64_t link_address_of(const struct location *location)
{
	return location->address - location->load_bias;
}

static void describe(struct tracker *tracker, struct location *location, uint64_t link_address)
{
	struct module *module = location->module;
	struct frame_step_query query = {
		.address = link_address,
		.is_interrupted = location->is_interrupted,
		.object = module_object(module),
		.frames = module_frames(module),
		.symbol =
			function_at(module, link_address_of(location) - !location->is_interrupted),
	};
	struct frame_step step = frame_step_describe(&query, &tracker->steps);

	location->step = frame_step_keep(&tracker->steps, &step);
}

static void describe_without_code(struct tracker *tracker, struct location *location)
{
	struct mapped_file *file = location->file;
	const struct jit_function *generated = NULL;

	location->step = &no_code;
	if (file->kind == FILE_GENERATED)
		generated = files_find_generated(&tracker->files, file,
						 location->address - !location->is_interrupted);
	if (generated)
		location->generated = arena_copy(arena_of(tracker), generated, sizeof(*generated));
}

/* A chain of addresses does not say that its process is a 32-bit one, but its mappings do. */
static const struct arch *process_arch(const struct subject *subject)
{
	const struct regions *space = &subject->process->space;

	if (subject->arch && subject->arch->compat && space->count > 1 &&
	    space->items[space->count - 1].range.end <= UINT64_C(1) << 32)
		return subject->arch->compat;
	return subject->arch;
}

/* `wanted` has its module, and `link_address` is its address with any mark of Thumb code. */
static struct location *original_of(struct tracker *tracker, const struct location *wanted,
				    uint64_t link_address)
{
	uint64_t key[] = { link_address, wanted->is_interrupted };
	void **slot = table_slot(&wanted->file->originals, key, sizeof(key));

	if (!*slot) {
		*slot = arena_copy(arena_of(tracker), wanted, sizeof(*wanted));
		describe(tracker, *slot, link_address);
	}
	return *slot;
}

static struct location *user_location(const struct subject *subject, const struct region *region,
				      uint64_t address, bool is_interrupted)
{
	struct tracker *tracker = subject->tracker;
	const struct arch *arch = process_arch(subject);
	struct mapped_file *file =
		files_open(&tracker->files, region->file, subject->process->pid, arch);
	uint64_t offset = address - region->range.start + region->file_offset, link_address;
	uint64_t key[] = { address, offset << 1 | is_interrupted };
	struct location wanted = { .file = file,
				   .address = arch ? arch_code_address(arch, address) : address,
				   .load_bias = address - offset,
				   .is_interrupted = is_interrupted };
	void **slot;

	/* The call before a return address is in the segment, even where that is not. */
	if (file->module && object_offset_to_address(module_object(file->module),
						     offset - !is_interrupted, &link_address)) {
		link_address += !is_interrupted;
		wanted.module = file->module;
		wanted.address = arch_code_address(module_arch(file->module), address);
		wanted.load_bias = address - link_address;
		wanted.original = original_of(tracker, &wanted, link_address);
		if (wanted.original->load_bias == wanted.load_bias)
			return wanted.original;
		wanted.step = wanted.original->step;
	}
	slot = table_slot(&file->locations, key, sizeof(key));
	if (*slot)
		return *slot;
	if (!wanted.module)
		describe_without_code(tracker, &wanted);
	return *slot = arena_copy(arena_of(tracker), &wanted, sizeof(wanted));
}

static struct location *new_location(struct tracker *tracker, struct table *table, uint64_t address,
				     bool is_interrupted, bool *is_new)
{
	uint64_t key[] = { address, is_interrupted };
	void **slot = table_slot(table, key, sizeof(key));

	*is_new = !*slot;
	if (*is_new)
		*slot = ARENA_MAKE(arena_of(tracker), struct location, .address = address,
				   .is_interrupted = is_interrupted, .step = &no_code);
	return *slot;
}

static struct location *kernel_location(struct tracker *tracker, uint64_t address,
					bool is_interrupted)
{
	const struct regions *space = &tracker->kernel.space;
	const struct region *region = regions_find(space, address);
	struct shifted_module names;
	bool is_new;
	struct location *location =
		new_location(tracker, &tracker->kernel_locations, address, is_interrupted, &is_new);

	if (!is_new)
		return location;
	location->file = region && !string_starts_with(region->file->path, KERNEL_NAME)
				 ? region->file
				 : files_add(&tracker->files,
					     &(struct mapping){ .path = KERNEL_NAME }, true);
	names = kernel_names_at(&tracker->kernel_names, &tracker->files, space,
				address - !is_interrupted);
	location->module = names.module;
	location->load_bias = names.module ? names.bias : 0;
	return location;
}

struct location *location_find(const struct subject *subject, uint64_t address, bool is_interrupted)
{
	struct tracker *tracker = subject->tracker;
	const struct region *region;
	bool is_new;

	if (subject->process == &tracker->kernel)
		return kernel_location(tracker, address, is_interrupted);
	region = regions_find(&subject->process->space, address - !is_interrupted);
	if (region)
		return user_location(subject, region, address, is_interrupted);
	return new_location(tracker, &tracker->unmapped_locations, address, is_interrupted,
			    &is_new);
}

struct location *location_of_point(struct tracker *tracker, struct location *location,
				   const struct source_point *point)
{
	struct location **own;

	if (!point || !location->module || link_address_of(location) != point->address)
		return location;
	own = (struct location **)table_slot(
		&tracker->point_locations,
		(uint64_t[]){ (uintptr_t)location, point->scope, point->view, point->line },
		sizeof(uint64_t[4]));
	if (!*own) {
		*own = arena_copy(arena_of(tracker), location, sizeof(*location));
		(*own)->frames = NULL;
		(*own)->original = NULL;
		(*own)->point = arena_copy(arena_of(tracker), point, sizeof(*point));
	}
	return *own;
}

static void find_source_frames(struct tracker *tracker, const struct location *location,
			       uint64_t address)
{
	const struct tracker_options *options = &tracker->files.options;
	struct source_frames *sources = &tracker->source_frames;
	struct debuginfo *debuginfo =
		options->no_inline && options->no_lines ? NULL : module_debuginfo(location->module);

	sources->count = 0;
	if (debuginfo && location->point)
		debuginfo_frames_of(debuginfo, location->point, sources);
	else if (debuginfo)
		debuginfo_frames_at(debuginfo, address, sources);
	if (!sources->count)
		VECTOR_PUSH(sources, (struct source_frame){ 0 });
	if (options->no_inline) {
		sources->items[0] = sources->items[sources->count - 1];
		sources->count = 1;
	}
}

/* Assembly that gives its functions no type has only labels, and one of those may be far behind. */
static const struct symbol *label_at(struct module *module, uint64_t address)
{
	const struct symbol *symbol = symbols_at(module_symbols(module), address);
	struct range function;

	if (!symbol || symbol->kind != SYMBOL_LABEL || !module_object(module))
		return NULL;
	if (frame_table_function_at(module_frames(module), address, &function))
		return range_contains(function, symbol->address) ? symbol : NULL;
	return symbol->size || symbol->address == object_entry(module_object(module)) ? symbol
										      : NULL;
}

static struct frame *name_from_module(struct tracker *tracker, struct location *location)
{
	struct module *module = location->module;
	bool follows_call = !location->is_interrupted && !location->step->is_signal &&
			    location->step->kind != UNWIND_PLANTED;
	uint64_t link_address = link_address_of(location), address = link_address - follows_call;
	const struct symbol *symbol = function_at(module, address) ?: label_at(module, address);
	const struct source_frames *sources = &tracker->source_frames;
	struct frame *frames;

	find_source_frames(tracker, location, address);
	frames = ARENA_ARRAY(arena_of(tracker), struct frame, sources->count);
	for (size_t i = 0; i < sources->count; i++)
		frames[i] = (struct frame){
			.module_address = link_address,
			.offset = symbol ? link_address - symbol->address : 0,
			.function = sources->items[i].function,
			.file = sources->items[i].position.file,
			.line = sources->items[i].position.line,
			.inlined = i + 1 < sources->count,
		};
	/* The symbol has the name that callers use, where the DWARF has an internal alias. */
	if (symbol)
		frames[sources->count - 1].function =
			symbols_source_name(module_symbols(module), symbol);
	location->frame_count = (uint32_t)sources->count;
	return frames;
}

static struct frame *name_from_original(struct tracker *tracker, struct location *location)
{
	struct location *original = location->original;

	if (!original->frames)
		location_name(tracker, original);
	location->frame_count = original->frame_count;
	return arena_copy(arena_of(tracker), original->frames,
			  original->frame_count * sizeof(*original->frames));
}

static struct frame *name_without_module(struct tracker *tracker, struct location *location)
{
	const struct jit_function *generated = location->generated;

	location->frame_count = 1;
	return ARENA_MAKE(arena_of(tracker), struct frame,
			  .module_address =
				  generated ? location->address : link_address_of(location),
			  .offset = generated ? location->address - generated->range.start : 0,
			  .function = generated ? generated->name : NULL);
}

void location_name(struct tracker *tracker, struct location *location)
{
	struct frame *frames = location->original ? name_from_original(tracker, location)
			       : location->module ? name_from_module(tracker, location)
						  : name_without_module(tracker, location);

	for (size_t i = 0; i < location->frame_count; i++) {
		frames[i].address = location->address;
		frames[i].module = location->file ? location->file->path : NULL;
		frames[i].in_kernel = location->file && location->file->kind == FILE_KERNEL;
	}
	location->frames = frames;
}
