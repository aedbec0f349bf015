#include "resolve/passages.h"

#include "base/path.h"
#include "resolve/body.h"

/* How far a function's first row may be from its name, past a list of parameters. */
enum {
	DECLARATION_LINES = 32
};

static struct passage *passage_for(struct arena *arena, struct passages *passages,
				   struct passage wanted)
{
	for (size_t i = passages->count; i-- > 0;)
		if (passages->items[i].file == wanted.file &&
		    passages->items[i].first_line == wanted.first_line)
			return &passages->items[i];
	return ARENA_PUSH(arena, passages, wanted);
}

/* The index of the first line that is not below `line`. */
static size_t seek_line(const struct passage *passage, uint64_t line)
{
	return VECTOR_SEEK(&passage->lines, other, *other < line);
}

bool passage_has_line(const struct passage *passage, uint64_t line)
{
	size_t index = seek_line(passage, line);

	return index < passage->lines.count && passage->lines.items[index] == line;
}

static void add_line(struct arena *arena, struct passage *passage, unsigned line)
{
	size_t index = seek_line(passage, line);

	if (passage_has_line(passage, line))
		return;
	ARENA_PUSH(arena, &passage->lines, line);
	memmove(&passage->lines.items[index + 1], &passage->lines.items[index],
		(passage->lines.count - 1 - index) * sizeof(line));
	passage->lines.items[index] = line;
}

static void add_own_lines(struct arena *arena, const struct body *body, struct passage *passage)
{
	FOR_EACH(item, &body->rows) {
		const struct line_row *row = *item;
		const struct instance *owner;

		if (row->line < passage->first_line ||
		    line_table_file(body->table, row->file) != passage->file ||
		    passage_has_line(passage, row->line))
			continue;
		owner = body_candidate(body, row).owner;
		if (owner && owner->declared.file == passage->file &&
		    owner->declared.line == passage->first_line)
			add_line(arena, passage, row->line);
	}
}

static void add_functions(struct arena *arena, struct module *module, const struct matches *matches,
			  struct passages *passages)
{
	struct debuginfo *debuginfo = module_debuginfo(module);
	AUTO_BODY struct body body = { .module = module };

	FOR_EACH(match, matches) {
		struct source_position declared;
		struct passage *passage;
		uint64_t address;
		Dwarf_Die die;

		if (!match_address(module, match, &address) || !body_load(&body, address))
			continue;
		if (!debuginfo_die(debuginfo, match->die, &die))
			die = body.instances.items[0].die;
		declared = debuginfo_declared_at(debuginfo, &die);
		if (!declared.file || !declared.line)
			continue;
		passage = passage_for(arena, passages,
				      (struct passage){ declared.file, match->name,
							.first_line = declared.line });
		address = body.instances.items[0].entry;
		if (passage->functions.count &&
		    passage->functions.items[passage->functions.count - 1] == address)
			continue;
		ARENA_PUSH(arena, &passage->functions, address);
		add_line(arena, passage, declared.line);
		add_own_lines(arena, &body, passage);
	}
}

/* The line with a function's name stands for its entry, though its first row may be further on. */
static void add_declaration(struct arena *arena, struct module *module, uint64_t address,
			    struct passage *passage)
{
	const struct symbol *symbol = symbols_at(module_symbols(module), address);
	struct source_position declared;
	Dwarf_Die function;

	if (!symbol || symbol->address != address ||
	    !debuginfo_function_at(module_debuginfo(module), address, &function))
		return;
	declared = debuginfo_declared_at(module_debuginfo(module), &function);
	if (declared.file == passage->file && declared.line)
		add_line(arena, passage, declared.line);
}

static void add_files(struct arena *arena, struct module *module, const char *tail,
		      struct range lines, struct passages *passages)
{
	AUTO_VECTOR struct dies units = { 0 };

	debuginfo_units_with_file(module_debuginfo(module), tail, &units);
	FOR_EACH(unit, &units) {
		const struct line_table *table = debuginfo_lines(module_debuginfo(module), unit);
		struct passage *passage = NULL;
		const char *last_file = NULL;

		FOR_EACH(row, &table->rows) {
			const char *file = line_table_file(table, row->file);

			if (!row->is_statement || !row->line || !file)
				continue;
			if (file != last_file)
				passage = path_has_tail(file, tail)
						  ? passage_for(arena, passages,
								(struct passage){ file,
										  .first_line = 1 })
						  : NULL;
			last_file = file;
			if (!passage)
				continue;
			add_line(arena, passage, row->line);
			if (row->line < lines.start ||
			    row->line - MIN(row->line, DECLARATION_LINES) >= lines.end)
				continue;
			ARENA_PUSH(arena, &passage->functions, row->address);
			if (row->view == 0)
				add_declaration(arena, module, row->address, passage);
		}
	}
}

struct error *passages_find(struct arena *arena, struct module *module,
			    const struct point_spec *point, struct range lines, bool no_inlines,
			    struct passages *passages)
{
	struct function_pattern pattern = { point->function, point->has_wildcards, point->file,
					    no_inlines, .needs_dies = true };
	AUTO_VECTOR struct matches matches = { 0 };

	if (point->function)
		matches_find(module, &pattern, &matches);
	if (module_debuginfo(module) && point->function)
		add_functions(arena, module, &matches, passages);
	else if (module_debuginfo(module))
		add_files(arena, module, point->file, lines, passages);
	if (passages->count || !matches.count)
		return NULL;
	return module_explain_missing_debuginfo(
		module,
		error_at(point->function_span, "the lines of %s are not known", point->function));
}
