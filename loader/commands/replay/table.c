#include "commands/replay/table.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"

void grid_drop_column(struct grid *grid, const char *key)
{
	struct column *kept = grid->columns;

	for (const struct column *it = grid->columns; it->key; it++)
		if (strcmp(it->key, key) != 0)
			*kept++ = *it;
	kept->key = NULL;
}

static json_t *value_at(const struct grid *grid, size_t row, int column)
{
	return json_object_get(json_array_get(grid->rows, row), grid->columns[column].key);
}

struct quantity grid_cell(const struct grid *grid, size_t row, int column)
{
	json_t *value = value_at(grid, row, column);
	struct quantity out;

	if (json_is_integer(value))
		snprintf(out.text, sizeof(out.text), "%lld", json_integer_value(value));
	else if (json_is_real(value))
		snprintf(out.text, sizeof(out.text), "%.1f", json_real_value(value));
	else
		snprintf(out.text, sizeof(out.text), "%s", json_string_value(value) ?: "-");
	return out;
}

bool grid_is_numeric(const struct grid *grid, int column)
{
	return json_is_number(value_at(grid, 0, column));
}

static void print_cell(const struct grid *grid, int column, int width, const char *text)
{
	bool last = !grid->columns[column + 1].key;

	if (!grid_is_numeric(grid, column))
		width = last ? 0 : -width;
	printf("%*s%s", width, text, last ? "\n" : "  ");
}

void grid_print(const struct grid *grid)
{
	int widths[GRID_COLUMNS] = {};

	for (int i = 0; grid->columns[i].key; i++) {
		struct quantity heading = grid->columns[i].heading;

		/* A unit keeps its case. */
		for (char *c = heading.text; *c && *c != '(' && *c != '/'; c++)
			*c = toupper(*c);
		widths[i] = strlen(heading.text);
		for (size_t row = 0; row < grid->row_count; row++)
			widths[i] = MAX(widths[i], (int)strlen(grid_cell(grid, row, i).text));
		print_cell(grid, i, widths[i], heading.text);
	}
	for (size_t row = 0; row < grid->row_count; row++)
		for (int i = 0; grid->columns[i].key; i++)
			print_cell(grid, i, widths[i], grid_cell(grid, row, i).text);
}
