/* The entries of a function: of each out-of-line copy, and of each inlined one. */
#include "base/table.h"
#include "dwarf/names.h"
#include "resolve/body.h"

struct entry_search {
	struct site_search *search;
	struct body body;
	struct table names; /* of the matched copies, by DIE */
};

static void entry_search_free(struct entry_search *entries)
{
	body_free(&entries->body);
	table_free(&entries->names);
}

/* The name of a copy that is wanted and not yet given its sites, or NULL. */
static const char *wanted_name(const struct entry_search *entries, const struct instance *instance)
{
	Dwarf_Die die = instance->die;

	return table_get_number(&entries->names, debuginfo_offset(entries->body.debuginfo, &die));
}

static void add_inlined_site(struct entry_search *entries, const struct candidate *candidate,
			     unsigned view)
{
	site_add(entries->search, (struct site){ .kind = SITE_INLINED_ENTRY,
						 .address = candidate->address,
						 .function = wanted_name(entries, candidate->owner),
						 .scope = body_scope(&entries->body, candidate),
						 .view = view });
}

/* With no entry named, a call begins at whichever of the copy's pieces its path reaches first. */
static void add_first_pieces(struct entry_search *entries, const struct instance *copy)
{
	AUTO_VECTOR struct candidates starts = { 0 };

	FOR_EACH(range, &copy->ranges)
		if (range->start < range->end)
			VECTOR_PUSH(&starts, (struct candidate){ .address = range->start,
								 .owner = copy,
								 .is_certain = true });
	body_choose(&entries->body, &starts);
	FOR_EACH(start, &starts)
		add_inlined_site(entries, start, 0);
}

static bool is_named_entry(const struct body *body, const struct line_row *row,
			   const struct instance *copy)
{
	FOR_EACH(instance, &body->instances)
		if (instance->entry == row->address &&
		    instance->declared.line == copy->declared.line &&
		    instance->declared.file == copy->declared.file)
			return true;
	return false;
}

/*
 * gcc names one entry for a copy, even after unrolling or jump threading has made several. But at
 * each of them, the line table has a statement at the very place where the function is declared.
 */
static void add_repeated_entries(struct entry_search *entries, const struct instance *copy)
{
	const struct body *body = &entries->body;

	FOR_EACH(item, &body->rows) {
		const struct line_row *row = *item;
		struct candidate candidate;

		if (row->line != copy->declared.line || row->column != copy->declared.column ||
		    line_table_file(body->table, row->file) != copy->declared.file ||
		    is_named_entry(body, row, copy))
			continue;
		candidate = body_candidate(body, row);
		if (candidate.owner == copy)
			add_inlined_site(entries, &candidate, row->view);
	}
}

/* In a function that a macro defines, every statement is at the place of the declaration. */
static bool has_statements_of_its_own(const struct body *body, const struct instance *copy)
{
	FOR_EACH(item, &body->rows) {
		const struct line_row *row = *item;

		if (row->address == copy->entry && row->view == copy->entry_view + 1)
			return row->line != copy->declared.line ||
			       row->column != copy->declared.column;
	}
	return false;
}

static void add_copies_in_body(struct entry_search *entries)
{
	struct body *body = &entries->body;

	FOR_EACH(copy, &body->instances) {
		struct candidate named = { .address = copy->entry,
					   .owner = copy,
					   .is_certain = true };

		if (!wanted_name(entries, copy))
			continue;
		if (!debuginfo_is_split_part(body->debuginfo, &copy->die)) {
			if (copy->has_entry)
				add_inlined_site(entries, &named, copy->entry_view);
			else
				add_first_pieces(entries, copy);
			if (copy->has_entry && body->marks_statements &&
			    has_statements_of_its_own(body, copy))
				add_repeated_entries(entries, copy);
		}
		table_remove(&entries->names,
			     &(uint64_t){ debuginfo_offset(body->debuginfo, &copy->die) },
			     sizeof(uint64_t));
	}
}

/*
 * Several units may each describe the one copy of a C++ inline function that the linker kept. Only
 * the unit that is found from an address counts, so what was inlined there counts once.
 */
static void add_inlined_entries(struct site_search *search, const struct matches *matches)
{
	CLEANUP(entry_search_free)
	struct entry_search entries = { search, .body.module = search->module };
	uint64_t address;

	FOR_EACH(match, matches)
		if (match->is_inlined && !match->is_secondary)
			*table_slot_number(&entries.names, match->die) = (void *)match->name;
	FOR_EACH(match, matches)
		if (table_get_number(&entries.names, match->die) &&
		    match_address(search->module, match, &address) &&
		    body_load(&entries.body, address))
			add_copies_in_body(&entries);
}

static struct error *add_out_of_line(struct site_search *search, const struct matches *matches,
				     bool secondary)
{
	const struct match *last = NULL;

	FOR_EACH(match, matches) {
		if (match->is_inlined || match->is_secondary != secondary ||
		    (last && last->address == match->address))
			continue;
		last = match;
		if (match->symbol && match->symbol->kind == SYMBOL_INDIRECT_FUNCTION)
			TRY(add_implementations(search, match));
		else
			site_add(search, (struct site){ .kind = SITE_ENTRY,
							.address = match->address,
							.function = match->name,
							.scope = match->die });
	}
	return NULL;
}

struct error *add_entry_sites(struct site_search *search, const struct matches *matches)
{
	TRY(add_out_of_line(search, matches, false));
	add_inlined_entries(search, matches);
	/* With nothing else to stand for the function, a second part is no second call. */
	return search->found.count ? NULL : add_out_of_line(search, matches, true);
}
