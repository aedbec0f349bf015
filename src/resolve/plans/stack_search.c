/*
 * Trees that find out whether a task is in a call that began before tracing did.
 *
 * Such a call has left an address of its code on the stack. Go's frame pointers lead to exactly the
 * return addresses. Other code need have none, so every word of the stack is a suspect: a stack
 * with no such word proves that there is no call, and one with some proves nothing.
 */
#include "ir/loop.h"
#include "resolve/locations/load_bias.h"
#include "resolve/plans/enclosures.h"

enum {
	RANGE_LIMIT = 12, /* more are joined, or left to be suspects */
	STACK_WORD_LIMIT = 1 << 17,
	FRAME_LIMIT = 1 << 14,
	GO_EXIT_SIZE = 16, /* holds the address that a goroutine's first function returns to */
};

struct search {
	struct expr_builder *builder;
	const struct arch *arch;
	struct module *module;
	struct ranges own, all;
	const struct expr *bias; /* a variable of the loop */
};

static int compare_ranges(const void *left, const void *right)
{
	return COMPARE(((const struct range *)left)->start, ((const struct range *)right)->start);
}

/* All of the code, and the smallest gaps in it if it has too many parts. */
static struct ranges covering(struct arena *arena, const struct enclosed_code *code)
{
	struct ranges all = { 0 };

	FOR_EACH(range, &code->own)
		ARENA_PUSH(arena, &all, *range);
	FOR_EACH(range, &code->reached)
		ARENA_PUSH(arena, &all, *range);
	VECTOR_SORT(&all, compare_ranges);
	for (uint64_t gap = 0; all.count > (gap ? RANGE_LIMIT : 1); gap = 2 * gap + 1) {
		size_t last = 0;

		FOR_EACH(range, &all) {
			if (range->start <= all.items[last].end ||
			    range->start - all.items[last].end <= gap)
				all.items[last].end = MAX(all.items[last].end, range->end);
			else
				all.items[++last] = *range;
		}
		all.count = last + 1;
	}
	return all;
}

static const struct expr *number(const struct search *search, uint64_t value)
{
	return expr_constant(search->builder, value);
}

static const struct expr *holds(const struct search *search, const struct ranges *ranges,
				const struct expr *bias, const struct expr *address)
{
	struct expr_builder *builder = search->builder;
	const struct expr *link_address = expr_binary(builder, EXPR_SUBTRACT, address, bias);
	const struct expr *found = number(search, 0);

	FOR_EACH(range, ranges) {
		found = expr_binary(builder, EXPR_OR, found,
				    expr_binary_constant(builder, EXPR_LESS_UNSIGNED,
							 expr_offset(builder, link_address,
								     -(int64_t)range->start),
							 range->end - range->start));
	}
	return found;
}

/* A call may be the last instruction of a range. A signature may be in the bits above 48. */
static const struct expr *returns_into(const struct search *search, const struct ranges *ranges,
				       const struct expr *address)
{
	if (!search->arch->call_pushes)
		address = expr_extend(search->builder, address, 48, false);
	return holds(search, ranges, search->bias, expr_offset(search->builder, address, -1));
}

static const struct expr *word_at(const struct search *search, const struct expr *address,
				  int64_t index)
{
	unsigned size = search->arch->address_size;

	return expr_load(search->builder, SPACE_USER,
			 expr_offset(search->builder, address, index * size), size);
}

static const struct expr *choose(const struct search *search, const struct expr *condition,
				 const struct expr *if_true, const struct expr *if_false)
{
	return expr_conditional(search->builder, condition, if_true, if_false);
}

static const struct expr *assign(const struct search *search, const struct expr *variable,
				 const struct expr *value, const struct expr *rest)
{
	return expr_assign(search->builder, variable->number, value, rest);
}

static const struct expr *stack_pointer(const struct search *search)
{
	return expr_register(search->builder, search->arch->stack_pointer);
}

/* The top of the main thread's stack, or the descriptor that is just above another's; else 0. */
static const struct expr *stack_end(const struct search *search)
{
	static const enum expr_context tops[] = { CONTEXT_THREAD_POINTER, CONTEXT_STACK_START };
	struct expr_builder *builder = search->builder;
	const struct expr *end = number(search, 0);

	for (size_t i = 0; i < ARRAY_LENGTH(tops); i++) {
		const struct expr *top = expr_context(builder, tops[i]);
		const struct expr *depth =
			expr_binary(builder, EXPR_SUBTRACT, top, stack_pointer(search));

		end = choose(search,
			     expr_binary_constant(builder, EXPR_LESS_UNSIGNED, depth,
						  (uint64_t)(STACK_WORD_LIMIT - 1) *
							  search->arch->address_size),
			     top, end);
	}
	return end;
}

/* Gives the address of the first suspect, which a word that cannot be read is too. */
static const struct expr *scan_words(const struct search *search, const struct expr *bias)
{
	struct expr_builder *builder = search->builder;
	const struct expr *signal = expr_new_variable(builder), *at = expr_new_variable(builder);
	const struct expr *end = expr_new_variable(builder);
	const struct expr *is_suspect =
		expr_otherwise(builder, returns_into(search, &search->all, word_at(search, at, 0)),
			       number(search, 1));
	const struct expr *has_more = expr_binary(builder, EXPR_LESS_UNSIGNED, at, end);
	const struct expr *start, *turn, *result;

	start = assign(search, search->bias, bias, NULL);
	start = assign(search, end, stack_end(search), start);
	start = assign(
		search, at,
		expr_offset(builder, stack_pointer(search), -(int64_t)search->arch->address_size),
		start);
	start = assign(search, signal, number(search, LOOP_AGAIN), start);
	turn = assign(search, signal,
		      choose(search, has_more, is_suspect, number(search, LOOP_END)), NULL);
	turn = assign(search, at, expr_offset(builder, at, search->arch->address_size), turn);
	result = choose(search, end, choose(search, has_more, at, number(search, SEARCH_NO_CALL)),
			number(search, SEARCH_UNSURE));
	return expr_loop(builder, start, turn, result, STACK_WORD_LIMIT);
}

static struct ranges go_exit(struct arena *arena, struct module *module)
{
	const struct symbol *symbol =
		symbols_named(module_symbols(module), "runtime.goexit.abi0")
			?: symbols_named(module_symbols(module), "runtime.goexit");
	struct ranges ranges = { 0 };

	if (symbol)
		ARENA_PUSH(arena, &ranges,
			   (struct range){ symbol->address, symbol->address + GO_EXIT_SIZE });
	return ranges;
}

/* Only a chain that gets to the goroutine's first frame has shown them all. */
static const struct expr *climb_frames(const struct search *search, const struct expr *bias)
{
	struct expr_builder *builder = search->builder;
	const struct expr *signal = expr_new_variable(builder);
	const struct expr *record = expr_new_variable(builder), *link = expr_new_variable(builder);
	const struct ranges first = go_exit(builder->arena, search->module);
	const struct expr *is_first = returns_into(search, &first, link);
	const struct expr *stops =
		expr_binary(builder, EXPR_OR, is_first, returns_into(search, &search->all, link));
	const struct expr *start, *turn, *result;

	start = assign(search, search->bias, bias, NULL);
	start = assign(search, link, number(search, 0), start);
	start = assign(search, record, expr_register(builder, search->arch->frame_pointer), start);
	start = assign(search, signal, number(search, LOOP_AGAIN), start);
	turn = assign(search, signal, stops, NULL);
	turn = assign(search, record, word_at(search, record, 0), turn);
	turn = assign(search, link, word_at(search, record, 1), turn);
	result = choose(search, returns_into(search, &search->own, link),
			number(search, SEARCH_IN_CALL), number(search, SEARCH_UNSURE));
	return expr_loop(builder, start, turn,
			 choose(search, is_first, number(search, SEARCH_NO_CALL), result),
			 FRAME_LIMIT);
}

/* The probed function may not have stored its return address in a frame yet. */
static const struct expr *may_be_called_from(const struct search *search, const struct expr *bias,
					     bool has_chain)
{
	struct search outside_loop = *search;

	outside_loop.bias = bias;
	if (!search->arch->call_pushes)
		return returns_into(&outside_loop, &search->all,
				    expr_register(search->builder, search->arch->return_address));
	if (!has_chain)
		return number(search, 0);
	return expr_binary(search->builder, EXPR_OR,
			   returns_into(&outside_loop, &search->all,
					word_at(search, stack_pointer(search), 0)),
			   returns_into(&outside_loop, &search->all,
					word_at(search, stack_pointer(search), 1)));
}

static struct search search_in(struct planner *planner, const struct enclosed_code *code)
{
	struct search search = { &planner->builder,
				 module_arch(code->module),
				 code->module,
				 code->own,
				 covering(planner->arena, code),
				 expr_new_variable(&planner->builder) };

	search.own.count = MIN(search.own.count, RANGE_LIMIT);
	return search;
}

/* A watchpoint fires after the write on x86, and before it on arm64. NULL if no copy is inlined. */
static const struct expr *was_in_copy(struct planner *planner, const struct watch *watch)
{
	struct expr_builder *builder = &planner->builder;
	const struct expr *found = NULL;

	FOR_EACH(code, &watch->code) {
		const struct search search = search_in(planner, code);
		const struct expr *next = expr_register(builder, search.arch->program_counter);

		if (code->inlined.count)
			found = expr_binary(
				builder, EXPR_OR, found ?: number(&search, 0),
				holds(&search, &code->inlined, load_bias_of(builder, code->module),
				      search.arch->call_pushes ? expr_offset(builder, next, -1)
							       : next));
	}
	return found;
}

static const struct expr *search_module(struct planner *planner, const struct enclosed_code *code,
					const struct expr *bias, bool has_chain, bool is_at_entry)
{
	struct expr_builder *builder = &planner->builder;
	const struct search search = search_in(planner, code);
	const struct expr *running = expr_register(builder, search.arch->program_counter);
	const struct expr *unsure = number(&search, SEARCH_UNSURE);
	const struct expr *found =
		has_chain ? climb_frames(&search, bias) : scan_words(&search, bias);

	found = choose(&search, may_be_called_from(&search, bias, has_chain), unsure, found);
	if (!is_at_entry) {
		found = choose(&search, holds(&search, &search.all, bias, running), unsure, found);
		found = choose(&search, holds(&search, &search.own, bias, running),
			       number(&search, SEARCH_IN_CALL), found);
	}
	return choose(&search, expr_binary_constant(builder, EXPR_EQUAL, bias, BIAS_OF_ABSENT),
		      number(&search, SEARCH_NO_CALL), found);
}

/* A hook in the function's own file knows the load bias, whichever program has loaded that. */
static const struct expr *search_modules(struct planner *planner, const struct watch *watch,
					 bool is_in_own, bool is_at_entry)
{
	struct expr_builder *builder = &planner->builder;
	const struct expr *found = expr_constant(builder, SEARCH_NO_CALL);

	FOR_EACH(code, &watch->code) {
		const struct expr *bias = is_in_own && watch->code.count == 1
						  ? expr_address(builder, 0)
						  : load_bias_of(builder, code->module);

		found = expr_conditional(builder, found, found,
					 search_module(planner, code, bias,
						       watch->function.moves_stacks, is_at_entry));
	}
	return found;
}

void watch_describe_search(struct planner *planner, const struct watch *watch)
{
	struct enclosure *enclosure = watch->function.enclosure;

	if (binary_in_kernel(enclosure->binary)) {
		FOR_EACH(code, &watch->code)
			FOR_EACH(range, &code->own)
				ARENA_PUSH(planner->arena, &enclosure->kernel_code, *range);
		return;
	}
	enclosure->search = search_modules(planner, watch, false, false);
	enclosure->search_from_own = search_modules(planner, watch, true, false);
	enclosure->was_in_copy = was_in_copy(planner, watch);
	if (enclosure->task)
		return;
	enclosure->search_at_entry = search_modules(planner, watch, true, true);
	enclosure->is_off_thread = planner_is_off_thread(planner, enclosure->binary->module);
}
