/* A JSON array of objects as a table, so that text, page and JSON cannot disagree. */
#pragma once

#include <jansson.h>

#include "base/units.h"

#define GRID_COLUMNS 8

struct grid {
	const char *title;
	struct column {
		const char *key;
		struct quantity heading;
	} columns[GRID_COLUMNS + 1]; /* until one with no key */
	json_t *rows;
	size_t row_count; /* to be shown */
};

void grid_drop_column(struct grid *grid, const char *key);

struct quantity grid_cell(const struct grid *grid, size_t row, int column);
bool grid_is_numeric(const struct grid *grid, int column);

void grid_print(const struct grid *grid);
