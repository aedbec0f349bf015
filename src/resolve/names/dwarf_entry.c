#include "resolve/names/dwarf_entry.h"

#include "resolve/names/dwarf_function.h"

struct frame_use {
	const struct arch *arch;
	bool is_exact; /* offsets from the stack pointer are those of this very instruction */
	bool found;
};

/* Of the whole stack, only the caller's part is filled in at the entry. */
static bool is_in_caller(const struct frame_use *use, const struct expr *address)
{
	int64_t offset;

	address = expr_split_offset(address, &offset);
	return use->is_exact && offset >= 0 && address->kind == EXPR_REGISTER &&
	       address->number == use->arch->stack_pointer;
}

static bool note_own_frame(void *closure, const struct expr *node)
{
	struct frame_use *use = closure;

	use->found |= node->kind == EXPR_REGISTER && (node->number == use->arch->stack_pointer ||
						      node->number == use->arch->frame_pointer);
	return node->kind != EXPR_ENTRY &&
	       !(node->kind == EXPR_LOAD && is_in_caller(use, node->operands[0]));
}

static bool is_valid_at_entry(const struct dwarf_frame *frame, const struct place *place,
			      bool is_exact)
{
	struct frame_use use = { .arch = frame->point.arch, .is_exact = is_exact };

	for (size_t i = 0; i < place->piece_count; i++)
		if (!is_valid_at_entry(frame, place->pieces[i].place, is_exact))
			return false;
	if (place->expr && !(place->kind == PLACE_MEMORY && is_in_caller(&use, place->expr)))
		expr_visit(place->expr, note_own_frame, &use);
	return !use.found && (!place->target || is_valid_at_entry(frame, place->target, is_exact));
}

/* An argument arrives as it is, or masked. Anything else is the work of a first statement. */
static bool is_computed(const struct place *place)
{
	const struct expr *value = place->kind == PLACE_VALUE ? place->expr : NULL;

	while (value && value->kind == EXPR_EXTEND)
		value = value->operands[0];
	return value && value->kind == EXPR_BINARY && value->operation != EXPR_AND;
}

static bool is_reliable(const struct dwarf_frame *frame, const struct function_facts *facts,
			const struct location *location)
{
	if (location->kind == LOCATION_NONE || location->place->kind == PLACE_UNAVAILABLE)
		return false;
	if (facts->compiler != COMPILER_GCC && is_computed(location->place))
		return false;
	/* Without optimization, a register or a slot is the parameter's home, not its origin. */
	if (location->kind == LOCATION_SINGLE &&
	    (!facts->is_optimized || (location->place->kind == PLACE_MEMORY &&
				      facts->compiler == COMPILER_OTHER && location->frame_base)))
		return false;
	return is_valid_at_entry(frame, location->place, location->uses_frame_address);
}

/* An attribute such as ms_abi leaves no trace in gcc's DWARF but the places of the parameters. */
static bool contradicts(const struct dwarf_frame *frame, const struct function_facts *facts,
			const struct location *location, const struct place *expected)
{
	const struct place *place = location->place;
	bool is_register = place->kind == PLACE_VALUE && place->expr->kind == EXPR_REGISTER;

	if (is_register && facts->abi.convention->is_often_overridden)
		return true;
	if (!expected || !expected->expr || facts->compiler != COMPILER_GCC)
		return false;
	if (is_register)
		return is_reliable(frame, facts, location) && place->expr != expected->expr;
	return place->kind == PLACE_MEMORY && location->uses_frame_address &&
	       is_valid_at_entry(frame, place, true) && place->expr != expected->expr;
}

static const struct expr *first_word(const struct place *place)
{
	return place && place->piece_count		   ? first_word(place->pieces[0].place)
	       : place && place->kind != PLACE_UNAVAILABLE ? place->expr
							   : NULL;
}

/*
 * Go's DWARF leaves out a parameter named `_`, and the dictionary of a generic function, which
 * shifts all that follow. So the convention counts only as far as some location confirms it.
 */
static void keep_confirmed(struct function_facts *facts, const struct place **places)
{
	size_t confirmed = 0;

	for (size_t i = 0; i < facts->parameters.count; i++) {
		const struct expr *said = first_word(facts->parameters.items[i].location.place);

		if (said && said == first_word(places[i]))
			confirmed = i + 1;
	}
	facts->is_incomplete = confirmed < facts->parameters.count;
	for (size_t i = confirmed; i < facts->parameters.count; i++)
		places[i] = NULL;
}

static bool may_trust_convention(struct dwarf_frame *frame, const struct function_facts *facts)
{
	if (!dwarf_function_keeps_signature(frame, facts))
		return false;
	/* Only the locations in optimized code would show that another convention is in use. */
	if (facts->abi.convention->is_often_overridden &&
	    (!facts->is_optimized || !dwarf_function_is_exported(frame, facts)))
		return false;
	FOR_EACH(parameter, &facts->parameters)
		if (contradicts(frame, facts, &parameter->location, parameter->by_convention))
			return false;
	return true;
}

static const struct function_facts *facts_with_convention(struct dwarf_frame *frame)
{
	struct function_facts *facts = dwarf_function_facts(frame);
	const struct place **places;

	if (facts->is_convention_applied || !frame->is_at_entry || !facts->abi.convention ||
	    frame->language == LANGUAGE_RUST || frame->language == LANGUAGE_OTHER)
		return facts;
	places = ARENA_ARRAY(frame->point.builder->arena, const struct place *,
			     facts->parameters.count);
	abi_locate_parameters(&facts->abi, &facts->signature, places);
	if (frame->language == LANGUAGE_GO)
		keep_confirmed(facts, places);
	for (size_t i = 0; i < facts->parameters.count; i++)
		facts->parameters.items[i].by_convention = places[i];
	facts->is_convention_applied = true;
	facts->is_convention_sure = may_trust_convention(frame, facts);
	return facts;
}

/*
 * LLVM describes an argument on the stack from the frame of the function's body. Where that is the
 * very slot that the convention names, each bears the other out.
 */
static bool is_same_slot(struct dwarf_frame *frame, const struct described_parameter *parameter)
{
	const struct code_point *point = &frame->point;
	const struct place *said = parameter->location.place, *expected = parameter->by_convention;
	struct function_extent extent;
	int64_t in_body, frame_size, at_entry;
	const struct expr *frame_address;

	if (!expected || expected->kind != PLACE_MEMORY || said->kind != PLACE_MEMORY ||
	    !parameter->location.frame_base || parameter->location.uses_frame_address ||
	    !site_function_extent(point->builder->arena, frame->site->module, point->address,
				  &extent))
		return false;
	frame_address =
		point->frame_address(point, site_function_body(frame->site->module, &extent));
	return expr_split_offset(said->expr, &in_body) ==
		       expr_split_offset(frame_address, &frame_size) &&
	       expr_split_offset(expected->expr, &at_entry) ==
		       expr_register(point->builder, point->arch->stack_pointer) &&
	       (uint64_t)in_body - (uint64_t)frame_size ==
		       (uint64_t)at_entry - point->arch->call_pushes;
}

/* Whether the convention knows better than a location that is itself valid at the entry. */
static bool prefers_convention(const struct function_facts *facts, const struct location *location,
			       const struct place *by_convention)
{
	/* Only gcc keeps the location that holds before a first statement changes the parameter. */
	return facts->compiler == COMPILER_CLANG ||
	       (facts->compiler != COMPILER_GCC && by_convention->kind != PLACE_UNAVAILABLE &&
		location->kind != LOCATION_CONSTANT);
}

/* LLVM starts to describe an argument on the stack only once the frame is set up. */
static bool starts_on_stack(const struct dwarf_frame *frame, struct declaration declaration)
{
	struct dwarf_frame later = *frame;
	const struct place *place;

	later.point.view_choice = VIEW_EARLIEST;
	place = dwarf_location(&later.point, &declaration.die, 0).place;
	return !place_has_gap(place) && !is_valid_at_entry(frame, place, false);
}

/*
 * LLVM's callers leave out any word of an argument that the function never uses, even if it is
 * exported. So this keeps of `word`, a place by the convention, what the location or the code shows
 * to be in use.
 */
static const struct place *keep_passed(struct dwarf_frame *frame,
				       const struct described_parameter *parameter,
				       const struct place *word)
{
	struct expr_builder *builder = frame->point.builder;
	AUTO_VECTOR struct pieces pieces = { 0 };
	uint64_t said = 0, expected = 0;
	bool is_passed;

	for (size_t i = 0; i < word->piece_count; i++)
		VECTOR_PUSH(&pieces,
			    (struct piece){ keep_passed(frame, parameter, word->pieces[i].place),
					    word->pieces[i].bit_size });
	if (pieces.count)
		return place_pieces(builder, pieces.items, pieces.count);
	place_visit(parameter->location.place, expr_note_register, &said);
	place_visit(word, expr_note_register, &expected);
	if (expected & register_bit(frame->point.arch->stack_pointer))
		is_passed = starts_on_stack(frame, *parameter->declaration);
	else
		is_passed = !(expected & ~said) ||
			    dwarf_function_code_confirms(frame, frame->facts, word, code_takes_in);
	return is_passed ? word : place_unavailable(builder, OPTIMIZED_OUT);
}

void dwarf_entry_parameter(struct dwarf_frame *frame, const struct declaration *declaration,
			   struct variable *variable)
{
	const struct function_facts *facts = facts_with_convention(frame);
	const struct location *location = NULL;
	const struct place *by_convention = NULL;
	bool is_missing, is_stored_later;

	FOR_EACH(parameter, &facts->parameters) {
		if (parameter->declaration != declaration)
			continue;
		location = &parameter->location;
		if (facts->is_convention_sure || is_same_slot(frame, parameter))
			by_convention = parameter->by_convention;
		if (by_convention && facts->compiler == COMPILER_CLANG && facts->is_optimized)
			by_convention = keep_passed(frame, parameter, by_convention);
	}
	if (!location)
		return;
	if (is_reliable(frame, facts, location) &&
	    !(by_convention && prefers_convention(facts, location, by_convention)))
		return;
	is_missing = location->place->kind == PLACE_UNAVAILABLE;
	is_stored_later = !facts->is_optimized && location->kind != LOCATION_NONE;
	if (by_convention && !(is_stored_later && place_has_gap(by_convention))) {
		variable->place = by_convention;
		return;
	}
	variable->needs_prologue = is_stored_later;
	if (!is_missing)
		variable->place = place_unavailable(frame->point.builder,
						    is_computed(location->place) ? OPTIMIZED_OUT
										 : FRAME_NOT_READY);
}

/*
 * LLVM's frame base is a plain register, which means the frame only in the function's body. The CFI
 * says how far a prologue or an epilogue has got.
 */
static bool frame_base_is_set(struct dwarf_frame *frame, const struct expr *base, uint64_t body)
{
	const struct code_point *point = &frame->point;
	const struct expr *stack = expr_register(point->builder, point->arch->stack_pointer);
	int64_t here, in_body;

	if (expr_split_offset(point->frame_address(point, point->address), &here) != stack)
		return true;
	return base == stack &&
	       (expr_split_offset(point->frame_address(point, body), &in_body) != stack ||
		here >= in_body);
}

bool dwarf_entry_frame_is_ready(struct dwarf_frame *frame, const struct location *location)
{
	const struct site *site = frame->site;
	bool may_be_unset = site->kind == SITE_INSTRUCTION && !location->uses_frame_address;
	bool may_be_unfilled;
	struct function_extent extent;
	uint64_t body;

	if (location->kind != LOCATION_SINGLE || !location->frame_base || site->kind == SITE_ENTRY)
		return true;
	if (frame->is_at_entry)
		return false;
	may_be_unfilled = !frame->is_inlined && !dwarf_function_facts(frame)->is_optimized;
	if ((!may_be_unset && !may_be_unfilled) ||
	    !site_function_extent(frame->point.builder->arena, site->module, site->address,
				  &extent))
		return true;
	body = site_function_body(site->module, &extent);
	return !(may_be_unset && !frame_base_is_set(frame, location->frame_base, body)) &&
	       !(may_be_unfilled &&
		 range_contains((struct range){ extent.entry, body }, site->address));
}

static const struct place *locate_result(struct dwarf_frame *frame,
					 const struct function_facts *facts)
{
	const struct place *place = abi_locate_result(&facts->abi, &facts->signature);
	struct expr_builder *builder = frame->point.builder;

	/* Go's results on the stack come after its arguments there. */
	if (facts->is_incomplete && !is_valid_at_entry(frame, place, false))
		return place_unavailable(builder,
					 "the debug info leaves out a parameter before it");
	if (place->kind == PLACE_UNAVAILABLE || dwarf_function_keeps_signature(frame, facts) ||
	    dwarf_function_code_confirms(frame, facts, place, code_returns_in))
		return place;
	/* LLVM may stop returning the address of a result in memory, but still passes it first. */
	if (place->kind == PLACE_MEMORY && !frame->site->is_clone &&
	    facts->abi.convention->rules == RULES_EIGHTBYTES)
		return place_memory(builder, place->space,
				    expr_entry(builder, abi_locate_word(&facts->abi, 0)->expr));
	return place_unavailable(builder,
				 "the compiler may have dropped or moved this function's result");
}

bool dwarf_entry_result(struct dwarf_frame *frame, struct variable *result)
{
	struct expr_builder *builder = frame->point.builder;
	const struct function_facts *facts;
	const struct type_body *results;

	if (!frame->point.function || frame->language == LANGUAGE_OTHER)
		return false;
	if (frame->is_inlined) {
		*result = (struct variable){ .type = dwarf_type_of(frame->types, &frame->copy),
					     .place = place_unavailable(
						     builder, "an inlined copy leaves no result") };
		return true;
	}
	facts = facts_with_convention(frame);
	*result = (struct variable){ .type = facts->signature.result };
	if (!facts->abi.convention)
		result->place =
			place_unavailable(builder, "the function has a convention of its own");
	else if (frame->site->thunk.adjusts_result)
		result->place =
			place_unavailable(builder, "a thunk has converted the result to a base");
	else
		result->place = locate_result(frame, facts);
	results = type_body(result->type);
	if (result->type->is_tuple && results->members.count < 2)
		result->type = results->members.count ? results->members.items[0].type : &type_void;
	return true;
}
