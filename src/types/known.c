/*
 * Types whose layout an ABI fixes. clang describes a class only where its code is emitted, so for
 * std::string the description is in the debug info of libstdc++, which is seldom installed.
 */
#include "base/memory.h"
#include "types/type.h"

#define STRING_NAME                                                                                \
	"std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"

static void add(struct arena *arena, struct type *record, const char *name, const struct type *type)
{
	struct type_body *body = (struct type_body *)record->body;

	ARENA_PUSH(arena, &body->members,
		   (struct member){ name, type, .bit_offset = 8 * record->size });
	record->size += type_size(type);
}

static struct type *new_class(struct arena *arena, const char *name)
{
	return ARENA_MAKE(arena, struct type, .kind = TYPE_STRUCT, .language = LANGUAGE_CXX,
			  .name = name,
			  .body = ARENA_MAKE(arena, struct type_body, .copying = COPYING_SPECIAL));
}

const struct type *type_known_definition(struct arena *arena, const struct arch *arch,
					 const struct type *declaration)
{
	const struct type *character = type_builtin(arch, "char");
	struct type *string, *holder;

	if (!declaration->name || !string_starts_with(declaration->name, STRING_NAME))
		return NULL;
	holder = new_class(arena, STRING_NAME "::_Alloc_hider");
	add(arena, holder, "_M_p", type_pointer(arena, arch, character));
	if (strcmp(declaration->name, STRING_NAME) != 0)
		return strcmp(declaration->name, holder->name) == 0 ? holder : NULL;
	string = new_class(arena, declaration->name);
	add(arena, string, "_M_dataplus", holder);
	add(arena, string, "_M_string_length", type_integer(arch->address_size, false));
	add(arena, string, "_M_local_buf", type_array(arena, character, 16));
	return string;
}
