#include "output/summary_text.h"

#include "base/grid.h"
#include "base/terminal.h"
#include "base/units.h"

struct gap {
	uint64_t count;
	bool is_loss;
	const char *noun, *what, *cure;
};

static void add_gap(struct text *text, bool color, const char *name, const struct gap *gap)
{
	text_add(text, "dwarftap: ");
	if (gap->is_loss)
		terminal_paint(text, color, INK_WARNING, "warning: ");
	terminal_add(text, name);
	text_add(text, ": ");
	units_add_count(text, gap->count);
	text_format(text, " %s%s %s\n", gap->noun, gap->count == 1 ? "" : "s", gap->what);
	if (gap->cure) {
		terminal_paint(text, color, INK_HINT, "  hint: ");
		text_format(text, "%s\n", gap->cure);
	}
}

static void add_gaps(struct text *text, bool color, const struct probe_summary *probe)
{
	const struct gap gaps[] = {
		{ probe->lost - MIN(probe->lost, probe->table_full + probe->missed), true, "event",
		  "lost to a full buffer",
		  "raise --buffer SIZE, keep fewer with 'if', or count in the kernel with 'do'" },
		{ probe->table_full, true, "hit", "found no room in the table",
		  "raise --max-keys N, or group by a key with fewer values" },
		{ probe->missed, true, "hit", "missed by the kernel, which could not run the probe",
		  NULL },
		{ probe->undecided, true, "hit", "dropped for want of a value that the probe needs",
		  "print the values of its 'if' or 'do' as arguments, to see why they are "
		  "missing" },
		{ probe->unreturned, false, "call", "had not returned by the end", NULL },
		{ probe->unmatched, false, "return", "had no entry while tracing was on", NULL },
	};

	for (size_t i = 0; i < ARRAY_LENGTH(gaps); i++)
		if (gaps[i].count)
			add_gap(text, color, probe->name, &gaps[i]);
}

void summary_text_add_gaps(struct text *text, bool color, const struct summary *summary)
{
	for (size_t i = 0; i < summary->probe_count; i++)
		add_gaps(text, color, &summary->probes[i]);
}

static void add_row(struct grid *grid, bool color, const struct probe_summary *probe)
{
	const struct {
		uint64_t count;
		enum ink ink;
	} cells[] = {
		{ probe->sites, INK_PLAIN },   { probe->hits, INK_PLAIN },
		{ probe->emitted, INK_PLAIN }, { probe->filtered, INK_PLAIN },
		{ probe->lost, INK_WARNING },  { probe->undecided, INK_WARNING },
	};

	terminal_paint(grid_cell(grid), color, INK_FUNCTION, probe->name);
	for (size_t i = 0; i < ARRAY_LENGTH(cells); i++) {
		struct text *cell = grid_cell(grid);

		terminal_ink(cell, color, cells[i].count ? cells[i].ink : INK_FAINT);
		units_add_count(cell, cells[i].count);
		terminal_ink(cell, color, INK_PLAIN);
	}
	grid_end_row(grid);
}

void summary_text_add(struct text *text, bool color, const struct summary *summary)
{
	static const char *const titles[] = { "probe",	  "sites", "hits",     "emitted",
					      "filtered", "lost",  "undecided" };
	AUTO_GRID struct grid grid = { .alignments = "lrrrrrr" };

	if (summary->probe_count == 0)
		return;
	for (size_t i = 0; i < ARRAY_LENGTH(titles); i++)
		terminal_paint(grid_cell(&grid), color, INK_STRONG, titles[i]);
	grid_end_row(&grid);
	for (size_t i = 0; i < summary->probe_count; i++)
		add_row(&grid, color, &summary->probes[i]);
	text_add_char(text, '\n');
	grid_print(&grid, text);
	summary_text_add_gaps(text, color, summary);
}
