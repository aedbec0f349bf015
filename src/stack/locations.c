/* Works out what is known of an address, the first time that it is seen. */
#include "base/memory.h"
#include "stack/internal.h"
#include "unwind/describe.h"

struct place {
	struct module *module;
	uint64_t address; /* at link time */
	const struct frame_step *step;
	struct frame *frames; /* those of its first location; NULL until they are needed */
	uint32_t frame_count;
	const struct source_point *point; /* what a probe there stands for; may be NULL */
};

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

static struct place *place_at(struct tracker *tracker, struct mapped_file *file,
			      uint64_t link_address, bool is_interrupted)
{
	struct module *module = file->module;
	uint64_t key[] = { link_address, is_interrupted };
	void **slot = table_slot(&file->places, key, sizeof(key));
	uint64_t address = arch_code_address(module_arch(module), link_address);
	struct frame_step_query query = { .address = link_address,
					  .is_interrupted = is_interrupted };
	struct frame_step step;

	if (*slot)
		return *slot;
	query.object = module_object(module);
	query.frames = module_frames(module);
	query.symbol = function_at(module, address - !is_interrupted);
	step = frame_step_describe(&query, &tracker->steps);
	*slot = ARENA_MAKE(arena_of(tracker), struct place, .module = module, .address = address,
			   .step = frame_step_keep(&tracker->steps, &step));
	return *slot;
}

static void describe_without_code(const struct subject *subject, struct location *location)
{
	struct tracker *tracker = subject->tracker;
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

static struct location *user_location(const struct subject *subject, const struct region *region,
				      uint64_t address, bool is_interrupted)
{
	struct tracker *tracker = subject->tracker;
	const struct arch *arch = process_arch(subject);
	struct mapped_file *file =
		files_open(&tracker->files, region->file, subject->process->pid, arch);
	uint64_t offset = address - region->range.start + region->file_offset, link_address;
	uint64_t key[] = { address, offset << 1 | is_interrupted };
	void **slot = table_slot(&file->locations, key, sizeof(key));
	struct location *location = *slot;

	if (location)
		return location;
	*slot = location = ARENA_MAKE(arena_of(tracker), struct location, .file = file,
				      .address = arch ? arch_code_address(arch, address) : address,
				      .is_interrupted = is_interrupted);
	/* The call before a return address is in the segment, even where that is not. */
	if (!file->module || !object_offset_to_address(module_object(file->module),
						       offset - !is_interrupted, &link_address)) {
		describe_without_code(subject, location);
		location->load_bias = address - offset;
		return location;
	}
	link_address += !is_interrupted;
	location->load_bias = address - link_address;
	location->place = place_at(tracker, file, link_address, is_interrupted);
	location->step = location->place->step;
	return location;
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
	if (names.module)
		location->place =
			ARENA_MAKE(arena_of(tracker), struct place, .module = names.module,
				   .address = address - names.bias, .step = &no_code);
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

	if (!point || !location->place || location->place->address != point->address)
		return location;
	own = (struct location **)table_slot(
		&tracker->point_locations,
		(uint64_t[]){ (uintptr_t)location, point->scope, point->view, point->line },
		sizeof(uint64_t[4]));
	if (!*own) {
		*own = arena_copy(arena_of(tracker), location, sizeof(*location));
		(*own)->frames = NULL;
		(*own)->place = ARENA_MAKE(
			arena_of(tracker), struct place, .module = location->place->module,
			.address = point->address, .step = &no_code,
			.point = arena_copy(arena_of(tracker), point, sizeof(*point)));
	}
	return *own;
}

static void find_source_frames(struct tracker *tracker, const struct place *place, uint64_t address)
{
	const struct tracker_options *options = &tracker->files.options;
	struct source_frames *sources = &tracker->source_frames;
	struct debuginfo *debuginfo =
		options->no_inline && options->no_lines ? NULL : module_debuginfo(place->module);

	sources->count = 0;
	if (debuginfo && place->point)
		debuginfo_frames_of(debuginfo, place->point, sources);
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

static void name_place(struct tracker *tracker, struct place *place, bool is_interrupted)
{
	bool follows_call =
		!is_interrupted && !place->step->is_signal && place->step->kind != UNWIND_PLANTED;
	uint64_t address = place->address - follows_call;
	const struct symbol *symbol =
		function_at(place->module, address) ?: label_at(place->module, address);
	const struct source_frames *sources = &tracker->source_frames;
	struct frame *frames;

	find_source_frames(tracker, place, address);
	frames = ARENA_ARRAY(arena_of(tracker), struct frame, sources->count);
	for (size_t i = 0; i < sources->count; i++)
		frames[i] = (struct frame){
			.module_address = place->address,
			.offset = symbol ? place->address - symbol->address : 0,
			.function = sources->items[i].function,
			.file = sources->items[i].position.file,
			.line = sources->items[i].position.line,
			.inlined = i + 1 < sources->count,
		};
	/* The symbol has the name that callers use, where the DWARF has an internal alias. */
	if (symbol)
		frames[sources->count - 1].function =
			symbols_source_name(module_symbols(place->module), symbol);
	place->frames = frames;
	place->frame_count = (uint32_t)sources->count;
}

void location_name(struct tracker *tracker, struct location *location)
{
	const struct jit_function *generated = location->generated;
	struct place *place = location->place;
	struct frame bare = {
		.module_address = location->address - (generated ? 0 : location->load_bias),
		.offset = generated ? location->address - generated->range.start : 0,
		.function = generated ? generated->name : NULL,
	};
	bool is_first = place && !place->frames;
	struct frame *frames;

	if (is_first)
		name_place(tracker, place, location->is_interrupted);
	location->frame_count = place ? place->frame_count : 1;
	frames = is_first ? place->frames
			  : arena_copy(arena_of(tracker), place ? place->frames : &bare,
				       location->frame_count * sizeof(*frames));
	for (size_t i = 0; i < location->frame_count; i++) {
		frames[i].address = location->address;
		frames[i].module = location->file ? location->file->path : NULL;
		frames[i].in_kernel = location->file && location->file->kind == FILE_KERNEL;
	}
	location->frames = frames;
}
