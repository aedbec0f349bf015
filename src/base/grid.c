#include "base/grid.h"

#include "base/memory.h"
#include "base/terminal.h"

enum {
	GUTTER = 2,
	/* A cell wider than this pushes its own row aside, not its whole column. */
	WIDEST_COLUMN = 60,
};

struct text *grid_cell(struct grid *grid)
{
	VECTOR_PUSH(&grid->cells, (struct grid_cell){ grid->contents.length, grid->column++ });
	return &grid->contents;
}

void grid_end_row(struct grid *grid)
{
	grid->column = 0;
}

static size_t cell_size(const struct grid *grid, size_t index)
{
	const struct grid_cell *cell = &grid->cells.items[index];

	return (index + 1 < grid->cells.count ? cell[1].start : grid->contents.length) -
	       cell->start;
}

static bool aligns_right(const struct grid *grid, size_t column)
{
	return grid->alignments && column < strlen(grid->alignments) &&
	       grid->alignments[column] == 'r';
}

void grid_print(struct grid *grid, struct text *text)
{
	AUTO_FREE size_t *widths = memory_allocate(grid->cells.count + 1, sizeof(*widths));
	const char *contents = text_string(&grid->contents);
	const struct grid_cell *cells = grid->cells.items;
	size_t owed = grid->indent; /* spaces, which are written only if something follows them */

	for (size_t i = 0; i < grid->cells.count; i++) {
		size_t width = terminal_width(contents + cells[i].start, cell_size(grid, i));

		if (width <= WIDEST_COLUMN)
			widths[cells[i].column] = MAX(widths[cells[i].column], width);
	}
	for (size_t i = 0; i < grid->cells.count; i++) {
		size_t size = cell_size(grid, i), column = cells[i].column;
		size_t width = terminal_width(contents + cells[i].start, size);
		size_t padding = widths[column] - MIN(width, widths[column]);
		size_t before = aligns_right(grid, column) ? padding : 0;

		owed += before;
		if (size) {
			text_add_repeated(text, ' ', owed);
			text_add_bytes(text, contents + cells[i].start, size);
			owed = 0;
		}
		owed += padding - before + GUTTER;
		if (i + 1 == grid->cells.count || cells[i + 1].column == 0) {
			text_add_char(text, '\n');
			owed = grid->indent;
		}
	}
}

void grid_free(struct grid *grid)
{
	text_free(&grid->contents);
	vector_free(&grid->cells);
}
