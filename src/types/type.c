#include "types/type.h"

enum {
	/* Bounds a search through members, which malformed debug info can make cyclic. */
	SEARCH_LIMIT = 100000
};

const struct type type_void = { .kind = TYPE_VOID, .name = "void" };
const struct type type_unknown = { .kind = TYPE_UNKNOWN };

const struct type *type_resolve(const struct type *type)
{
	const struct type *definition = NULL;

	while (type->kind == TYPE_TYPEDEF || type->kind == TYPE_QUALIFIED)
		type = type->target;
	if (type->is_declaration && type->kind != TYPE_ARRAY && type->source)
		definition = type->source->definition(type->source, type);
	return definition ? definition : type;
}

const struct type_body *type_body(const struct type *type)
{
	static const struct type_body empty;

	if (type->source)
		return type->source->body(type->source, type);
	return type->body ? type->body : &empty;
}

uint64_t type_size(const struct type *type)
{
	uint64_t size;

	type = type_resolve(type);
	if (type->kind != TYPE_ARRAY)
		return type->size;
	return __builtin_mul_overflow(type->count, type_size(type->target), &size) ? 0 : size;
}

bool type_is_integer(const struct type *type)
{
	return type->kind == TYPE_INTEGER || type->kind == TYPE_BOOL || type->kind == TYPE_ENUM;
}

bool type_is_record(const struct type *type)
{
	return type->kind == TYPE_STRUCT || type->kind == TYPE_UNION;
}

struct search {
	bool (*accept)(struct search *self, const char *name);
	struct member_path path;
	size_t work;

	const char *wanted;
	void (*visit)(void *closure, const char *name);
	void *closure;
};

/* A type's own members hide those that it inherits. */
static bool search_members(struct search *search, const struct type *type)
{
	struct member_path *path = &search->path;
	const struct type_body *body;
	size_t level = path->count;

	type = type_resolve(type);
	if (!type_is_record(type) || level == ARRAY_LENGTH(path->steps))
		return false;
	body = type_body(type);
	for (int in_bases = 0; in_bases < 2; in_bases++) {
		FOR_EACH(member, &body->members) {
			if (member->is_base != in_bases || ++search->work > SEARCH_LIMIT)
				continue;
			path->steps[level] = member;
			path->count = level + 1;
			if (member->name && !in_bases ? search->accept(search, member->name)
						      : search_members(search, member->type))
				return true;
		}
	}
	return false;
}

static bool is_wanted(struct search *search, const char *name)
{
	return strcmp(name, search->wanted) == 0;
}

bool type_find_member(const struct type *type, const char *name, struct member_path *path)
{
	struct search search = { .accept = is_wanted, .wanted = name };
	bool found = search_members(&search, type);

	*path = search.path;
	return found;
}

static bool pass_on(struct search *search, const char *name)
{
	search->visit(search->closure, name);
	return false;
}

void type_visit_member_names(const struct type *type, void (*visit)(void *, const char *),
			     void *closure)
{
	search_members(&(struct search){ .accept = pass_on, .visit = visit, .closure = closure },
		       type);
}
