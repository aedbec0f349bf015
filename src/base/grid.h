/* A table of text whose columns line up. Start with `{ .alignments = "lrr" }`. */
#pragma once

#include "base/text.h"
#include "base/vector.h"

struct grid_cell {
	size_t start, column;
};

struct grid {
	const char *alignments; /* 'l' or 'r' for each column; columns beyond it are 'l' */
	unsigned indent;

	struct text contents;
	VECTOR(struct grid_cell) cells;
	size_t column;
};

/* Starts the row's next cell. Append to what it returns, with terminal_add() and its kin. */
struct text *grid_cell(struct grid *grid);
void grid_end_row(struct grid *grid);

void grid_print(struct grid *grid, struct text *text);

void grid_free(struct grid *grid);
#define AUTO_GRID CLEANUP(grid_free)
