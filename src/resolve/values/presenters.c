#include "resolve/values/presenters.h"

#include <fnmatch.h>

enum {
	NESTING_LIMIT = 8
};

static const struct type *first_argument(const struct operand *operand)
{
	const struct type_body *body = type_body(type_resolve(operand->type));

	return body->arguments.count ? body->arguments.items[0] : NULL;
}

/* Looks through the wrappers that libraries put around a pointer. `target` may be NULL. */
static bool find_pointer(struct lowering *lowering, const struct operand *operand,
			 const struct type *target, unsigned *work, struct operand *pointer)
{
	const struct type *type = type_resolve(operand->type);

	if (type->kind == TYPE_POINTER) {
		*pointer = *operand;
		return !target || type_resolve(type->target) == type_resolve(target);
	}
	if (type->kind != TYPE_STRUCT)
		return false;
	FOR_EACH(member, &type_body(type)->members) {
		struct operand inner = operand_member(lowering, operand, member);

		if (++*work < 64 && find_pointer(lowering, &inner, target, work, pointer))
			return true;
	}
	return false;
}

static bool is_number(const struct operand *operand)
{
	return type_is_integer(type_resolve(operand->type));
}

static struct operand counted_array(struct lowering *lowering, const struct operand *pointer,
				    const struct type *element, const struct expr *count)
{
	return (struct operand){ .type = type_open_array(lowering->arena, element),
				 .place = operand_target(lowering, pointer).place,
				 .count = count,
				 .is_checked = true };
}

static bool as_sequence(struct lowering *lowering, struct operand *whole,
			const struct operand *data, const struct operand *length)
{
	const struct type *element = first_argument(whole);
	struct operand pointer;

	if (!is_number(length) || !find_pointer(lowering, data, NULL, &(unsigned){ 0 }, &pointer))
		return false;
	*whole = counted_array(lowering, &pointer,
			       element ? element : type_resolve(pointer.type)->target,
			       operand_read(lowering, length));
	return true;
}

static bool as_text(struct lowering *lowering, struct operand *whole, const struct operand *data,
		    const struct operand *length)
{
	struct operand text = *whole;

	if (!as_sequence(lowering, &text, data, length) || !type_is_byte(text.type->target))
		return false;
	*whole = text;
	whole->is_text = true;
	return true;
}

/* libc++ keeps a short string inside the object. The lowest bit of the first byte says which. */
static bool as_short_or_long_text(struct lowering *lowering, struct operand *whole,
				  const struct operand *inside, const struct operand *outside)
{
	struct expr_builder *builder = lowering->builder;
	const struct expr *first = place_read(builder, inside->place, 8, false);
	const struct expr *is_long = expr_bits(builder, first, 0, 1, false);
	struct operand characters, data, length;
	struct member_path path;

	/* Another layout, which starts with the pointer, keeps that bit elsewhere. */
	if (!type_find_member(outside->type, "__data_", &path) || path.steps[0]->bit_offset == 0 ||
	    !operand_find_member(lowering, inside, "__data_", &characters) ||
	    !operand_find_member(lowering, outside, "__data_", &data) ||
	    !operand_find_member(lowering, outside, "__size_", &length) ||
	    !as_text(lowering, whole, &data, &length))
		return false;
	whole->count = expr_conditional(builder, is_long, whole->count,
					expr_bits(builder, first, 1, 7, false));
	whole->place = place_memory(builder, lowering->space,
				    expr_conditional(builder, is_long,
						     place_address(builder, whole->place),
						     place_address(builder, characters.place)));
	return true;
}

static bool as_range(struct lowering *lowering, struct operand *whole, const struct operand *begin,
		     const struct operand *end)
{
	const struct type *type = type_resolve(begin->type);
	const struct expr *size;

	if (type->kind != TYPE_POINTER || type_resolve(end->type)->kind != TYPE_POINTER ||
	    type_size(type->target) == 0)
		return false;
	size = expr_binary(lowering->builder, EXPR_SUBTRACT, operand_read(lowering, end),
			   operand_read(lowering, begin));
	*whole = counted_array(lowering, begin, type->target,
			       expr_binary_constant(lowering->builder, EXPR_DIVIDE_UNSIGNED, size,
						    type_size(type->target)));
	return true;
}

static bool as_owner(struct lowering *lowering, struct operand *whole, const struct operand *holder,
		     UNUSED const struct operand *nothing)
{
	bool is_wrapped = type_resolve(holder->type)->kind != TYPE_POINTER;
	struct operand pointer;

	/* A deleter may hold pointers too. */
	if (!find_pointer(lowering, holder, is_wrapped ? first_argument(whole) : NULL,
			  &(unsigned){ 0 }, &pointer))
		return false;
	*whole = pointer;
	whole->is_owner = true;
	return true;
}

static bool as_optional(struct lowering *lowering, struct operand *whole,
			const struct operand *flag, const struct operand *value)
{
	if (!is_number(flag) && type_resolve(flag->type)->kind != TYPE_POINTER)
		return false;
	*whole = *value;
	whole->present = expr_binary_constant(lowering->builder, EXPR_NOT_EQUAL,
					      operand_read(lowering, flag), 0);
	return true;
}

static bool as_option(struct lowering *lowering, struct operand *whole,
		      const struct operand *option, UNUSED const struct operand *nothing)
{
	FOR_EACH(variant, &type_body(type_resolve(option->type))->variants) {
		if (strcmp(variant->member.name, "Some") == 0) {
			*whole = operand_payload(lowering, option, variant);
			whole->present = operand_holds(lowering, option, variant);
			return true;
		}
	}
	return false;
}

static bool as_member(UNUSED struct lowering *lowering, struct operand *whole,
		      const struct operand *member, UNUSED const struct operand *nothing)
{
	*whole = *member;
	return true;
}

static const struct row {
	enum language language;
	const char *name; /* a glob */
	presenter *present;
	const char *first, *second; /* paths of members; "" is the whole */
} rows[] = {
	{ LANGUAGE_CXX, "std::*basic_string<char,*", as_text, "_M_dataplus._M_p",
	  "_M_string_length" },
	{ LANGUAGE_CXX, "std::basic_string_view<char,*", as_text, "_M_str", "_M_len" },
	{ LANGUAGE_CXX, "std::vector<bool,*", present_bit_vector, "_M_impl._M_start._M_p",
	  "_M_impl._M_finish" },
	{ LANGUAGE_CXX, "std::vector<*", as_range, "_M_impl._M_start", "_M_impl._M_finish" },
	{ LANGUAGE_CXX, "std::span<*", as_sequence, "_M_ptr", "_M_extent._M_extent_value" },
	{ LANGUAGE_CXX, "std::array<*", as_member, "_M_elems", "" },
	{ LANGUAGE_CXX, "std::atomic<*", as_member, "_M_i", "" },
	{ LANGUAGE_CXX, "std::unique_ptr<*", as_owner, "_M_t", "" },
	{ LANGUAGE_CXX, "std::shared_ptr<*", as_owner, "_M_ptr", "" },
	{ LANGUAGE_CXX, "std::optional<*", as_optional, "_M_payload._M_engaged",
	  "_M_payload._M_payload._M_value" },

	{ LANGUAGE_CXX, "std::__1::basic_string<char,*", as_short_or_long_text, "__r_.__value_.__s",
	  "__r_.__value_.__l" },
	{ LANGUAGE_CXX, "std::__1::basic_string_view<char,*", as_text, "__data", "__size" },
	{ LANGUAGE_CXX, "std::__1::vector<bool,*", present_bit_vector, "__begin_", "__size_" },
	{ LANGUAGE_CXX, "std::__1::vector<*", as_range, "__begin_", "__end_" },
	{ LANGUAGE_CXX, "std::__1::array<*", as_member, "__elems_", "" },
	{ LANGUAGE_CXX, "std::__1::unique_ptr<*", as_owner, "__ptr_", "" },
	{ LANGUAGE_CXX, "std::__1::shared_ptr<*", as_owner, "__ptr_", "" },
	{ LANGUAGE_CXX, "std::__1::optional<*", as_optional, "__engaged_", "__val_" },

	{ LANGUAGE_RUST, "&str", as_text, "data_ptr", "length" },
	{ LANGUAGE_RUST, "&mut str", as_text, "data_ptr", "length" },
	{ LANGUAGE_RUST, "alloc::boxed::Box<str,*", as_text, "data_ptr", "length" },
	{ LANGUAGE_RUST, "&std::path::Path", as_text, "data_ptr", "length" },
	{ LANGUAGE_RUST, "alloc::string::String", as_text, "vec.buf", "vec.len" },
	{ LANGUAGE_RUST, "&\\[*", as_sequence, "data_ptr", "length" },
	{ LANGUAGE_RUST, "&mut \\[*", as_sequence, "data_ptr", "length" },
	{ LANGUAGE_RUST, "alloc::boxed::Box<\\[*", as_sequence, "data_ptr", "length" },
	{ LANGUAGE_RUST, "alloc::vec::Vec<*", as_sequence, "buf", "len" },
	{ LANGUAGE_RUST, "alloc::boxed::Box<*", as_owner, "", "" },
	{ LANGUAGE_RUST, "core::option::Option<*", as_option, "", "" },

	/* A named type, such as `type Path string`, has its own name on the same struct. */
	{ LANGUAGE_GO, "*", as_text, "str", "len" },
	{ LANGUAGE_GO, "*", as_sequence, "array", "len" },
	{ LANGUAGE_GO, "runtime.iface", as_optional, "tab", "data" },
	{ LANGUAGE_GO, "runtime.eface", as_optional, "_type", "data" },
};

static bool follow_path(struct lowering *lowering, const struct operand *whole, const char *path,
			struct operand *member)
{
	*member = *whole;
	while (*path) {
		size_t length = strcspn(path, ".");

		if (!operand_find_member(lowering, member,
					 arena_substring(lowering->arena, path, length), member))
			return false;
		path += length + (path[length] == '.');
	}
	return true;
}

bool present(struct lowering *lowering, struct operand *operand)
{
	const struct type *type = type_resolve(operand->type);
	struct operand first, second;

	if (lowering->options.raw || !type->name || operand->present || operand->is_owner)
		return false;
	for (const struct row *row = rows; row < rows + ARRAY_LENGTH(rows); row++)
		if (row->language == type->language && fnmatch(row->name, type->name, 0) == 0 &&
		    follow_path(lowering, operand, row->first, &first) &&
		    follow_path(lowering, operand, row->second, &second) &&
		    row->present(lowering, operand, &first, &second))
			return true;
	return false;
}

struct operand present_contents(struct lowering *lowering, struct operand operand)
{
	for (int i = 0; i < NESTING_LIMIT && (operand.present || present(lowering, &operand));
	     i++) {
		if (!operand.present)
			continue;
		operand = operand_guard(lowering, operand, operand.present, "it is empty");
		operand.present = NULL;
		operand = operand_follow(lowering, operand);
	}
	return operand;
}
