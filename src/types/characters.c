/* Which types hold text, and which hold numbers that happen to be a byte wide. */
#include "types/type.h"

bool type_is_byte(const struct type *type)
{
	type = type_resolve(type);
	return type->kind == TYPE_INTEGER && type->size == 1;
}

bool type_is_character(const struct type *type)
{
	for (const struct type *alias = type; alias->target; alias = alias->target)
		if (alias->kind == TYPE_TYPEDEF &&
		    (strchr(alias->name, '8') || strcasestr(alias->name, "byte")) &&
		    !strcasestr(alias->name, "char") && !strcasestr(alias->name, "utf"))
			return false;
	return type_resolve(type)->is_character;
}

bool type_is_plain_char(const struct type *type)
{
	const char *name = type_resolve(type)->name;

	return type_is_character(type) && name && !strstr(name, "signed");
}

bool type_is_string_pointer(const struct type *type)
{
	type = type_resolve(type);
	if (type->kind != TYPE_POINTER)
		return false;
	/* Resolving a struct could mean a search for its definition. */
	for (const struct type *target = type->target; target; target = target->target)
		if (target->kind != TYPE_TYPEDEF && target->kind != TYPE_QUALIFIED)
			return target->is_character && type_is_character(type->target);
	return false;
}
