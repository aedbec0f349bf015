#include "dwarf/functions.h"

#include "dwarf/names.h"
#include "dwarf/search.h"
#include "object/demangle.h"

struct function_query {
	struct die_query query;
	struct function_filter *filter;
	struct text name;
};

static unsigned rank_function(struct die_query *self, const struct scanner *scanner,
			      const struct scanned_die *scanned)
{
	struct function_query *query = CONTAINER_OF(self, struct function_query, query);
	const char *name = scanned->name;
	Dwarf_Die die;

	query->name.length = 0;
	if (unit_has_plain_names(scanner->unit)) {
		/* Only a prototype, of which a program in C has a great many. */
		if (scanned->is_declaration)
			return MATCH_NONE;
	} else if (scanned->linkage_name &&
		   demangle(scanned->linkage_name, DEMANGLE_NAME, &query->name)) {
		name = text_string(&query->name);
	} else if (scanner->depth > 1 && debuginfo_die(scanner->debuginfo, scanner->id, &die)) {
		name = debuginfo_qualified_name(scanner->debuginfo, &die) ?: name;
	}
	return query->filter->match(query->filter, name, scanned->linkage_name);
}

void debuginfo_find_functions(struct debuginfo *debuginfo, struct function_filter *filter,
			      struct function_copies *copies)
{
	struct function_query query = {
		.query = { .identifier = filter->identifier,
			   .tags = TAG_BIT(DW_TAG_subprogram) | TAG_BIT(DW_TAG_inlined_subroutine),
			   .enters_functions = true,
			   .follows_references = true,
			   .rank = rank_function },
		.filter = filter,
	};
	AUTO_VECTOR struct found_dies found = { 0 };

	search_all_units(debuginfo, &query.query, &found);
	text_free(&query.name);
	FOR_EACH(die, &found)
		if (die->has_code)
			VECTOR_PUSH(copies, (struct function_copy){
						    die->id, die->tag == DW_TAG_inlined_subroutine,
						    (enum name_match)die->rank });
}
