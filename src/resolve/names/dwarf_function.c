#include "resolve/names/dwarf_function.h"

#include "base/memory.h"
#include "dwarf/attributes.h"

bool dwarf_function_is_result(const struct dwarf_frame *frame, struct declaration *declaration)
{
	return frame->language == LANGUAGE_GO && declaration->is_parameter &&
	       die_flag(&declaration->die, DW_AT_variable_parameter);
}

/* Go's results as the members of one struct, which needs no padding since it is never in memory. */
static const struct type *go_results(struct dwarf_frame *frame)
{
	struct arena *arena = frame->point.builder->arena;
	struct type_body *body = ARENA_NEW(arena, struct type_body);
	struct type *tuple = ARENA_MAKE(arena, struct type, .kind = TYPE_STRUCT,
					.language = LANGUAGE_GO, .is_tuple = true, .body = body);
	struct member_path earlier;

	FOR_EACH(declaration, &frame->scope.declarations) {
		const char *name = declaration->name ? declaration->name : "_";
		const struct type *type;

		name += name[0] == '~';
		/* A function that defers has its results listed twice. */
		if (!dwarf_function_is_result(frame, declaration) ||
		    (name[0] != '_' && type_find_member(tuple, name, &earlier)))
			continue;
		type = dwarf_type_of(frame->types, &declaration->die);
		ARENA_PUSH(arena, &body->members,
			   (struct member){ name, type, .bit_offset = 8 * tuple->size });
		tuple->size += type_size(type);
	}
	return tuple;
}

static void read_signature(struct dwarf_frame *frame, struct function_facts *facts)
{
	struct arena *arena = frame->point.builder->arena;

	facts->signature.language = frame->language;
	facts->signature.result = frame->language == LANGUAGE_GO
					  ? go_results(frame)
					  : dwarf_type_of(frame->types, &frame->function);
	FOR_EACH(declaration, &frame->scope.declarations) {
		struct described_parameter parameter = { .declaration = declaration };

		/* Each variant of a C++ constructor takes only some of its hidden parameters. */
		if (!declaration->is_parameter || dwarf_function_is_result(frame, declaration) ||
		    (!declaration->is_concrete && die_flag(&declaration->die, DW_AT_artificial) &&
		     facts->parameters.count > 0))
			continue;
		ARENA_PUSH(
			arena, &facts->signature.parameters,
			dwarf_frame_describe(frame, &declaration->die, &parameter.location).type);
		ARENA_PUSH(arena, &facts->parameters, parameter);
	}
}

/* gcc records its flags. */
static bool flags_optimize(const char *producer)
{
	bool optimizes = false;

	for (const char *flag = producer; (flag = strstr(flag, " -O")); flag++)
		optimizes = flag[3] != '0';
	return optimizes;
}

static bool has_frame_slot(struct dwarf_frame *frame)
{
	FOR_EACH(declaration, &frame->scope.declarations) {
		struct location location = dwarf_location(&frame->point, &declaration->die, 0);

		if (location.kind == LOCATION_SINGLE && location.frame_base)
			return true;
	}
	return false;
}

static bool is_optimized(struct dwarf_frame *frame, const struct function_facts *facts,
			 const char *producer)
{
	FOR_EACH(parameter, &facts->parameters)
		if (facts->compiler == COMPILER_GCC
			    ? parameter->location.kind == LOCATION_LISTED
			    : parameter->declaration->name &&
				      parameter->location.place->kind == PLACE_VALUE)
			return true;
	if (facts->compiler == COMPILER_GCC)
		return flags_optimize(producer);
	if (facts->compiler == COMPILER_CLANG)
		return dwarf_hasattr(&frame->function, DW_AT_call_all_calls) ||
		       dwarf_hasattr(&frame->function, DW_AT_GNU_all_call_sites);
	return !has_frame_slot(frame);
}

bool dwarf_function_is_exported(const struct dwarf_frame *frame, const struct function_facts *facts)
{
	const struct symbol *symbol = symbols_at(module_symbols(frame->site->module), facts->entry);

	return symbol && symbol->is_global;
}

/*
 * gcc renames a function whose signature it changes. LLVM changes any that no other module can
 * call, and says nothing.
 */
bool dwarf_function_keeps_signature(const struct dwarf_frame *frame,
				    const struct function_facts *facts)
{
	return !frame->site->is_clone && !facts->is_rewritten &&
	       (facts->compiler == COMPILER_GCC || frame->language == LANGUAGE_GO ||
		!facts->is_optimized || dwarf_function_is_exported(frame, facts));
}

struct function_facts *dwarf_function_facts(struct dwarf_frame *frame)
{
	const struct code_point *point = &frame->point;
	const char *producer = debuginfo_unit_of(point->debuginfo, &frame->function)->producer;
	uint64_t convention = DW_CC_normal;
	struct function_facts *facts = frame->facts;

	if (facts)
		return facts;
	facts = frame->facts =
		ARENA_MAKE(point->builder->arena, struct function_facts, .compiler = COMPILER_OTHER,
			   .abi = { .builder = point->builder, .space = point->space });
	if (string_starts_with(producer, "GNU "))
		facts->compiler = COMPILER_GCC;
	else if (strstr(producer, "clang") && frame->language != LANGUAGE_RUST)
		facts->compiler = COMPILER_CLANG;
	debuginfo_entry(point->debuginfo, &frame->function, &facts->entry);
	die_number(&frame->function, DW_AT_calling_convention, &convention);
	facts->is_rewritten = convention == DW_CC_nocall;
	if (convention == DW_CC_normal || convention == DW_CC_program || facts->is_rewritten)
		facts->abi.convention = frame->language == LANGUAGE_GO ? point->arch->go_convention
								       : point->arch->convention;
	read_signature(frame, facts);
	facts->is_optimized = is_optimized(frame, facts, producer);
	return facts;
}

bool dwarf_function_code_confirms(struct dwarf_frame *frame, const struct function_facts *facts,
				  const struct place *place,
				  bool (*question)(struct code *, uint64_t))
{
	AUTO_VECTOR struct ranges ranges = { 0 };
	uint64_t registers = 0;
	struct code *code;
	bool is_used;

	place_visit(place, expr_note_register, &registers);
	debuginfo_ranges(frame->point.debuginfo, &frame->function, NULL, &ranges);
	if (!succeeded(
		    code_decode(module_object(frame->site->module), facts->entry, &ranges, &code)))
		return false;
	is_used = place->kind != PLACE_MEMORY && question(code, registers);
	code_free(code);
	return is_used;
}
