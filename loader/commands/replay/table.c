#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "commands/replay/replay_output.h"

void table_drop_column(struct table *table, const char *key)
{
	struct column *kept = table->columns;

	for (const struct column *it = table->columns; it->key; it++)
		if (strcmp(it->key, key) != 0)
			*kept++ = *it;
	kept->key = NULL;
}

static json_t *value_at(const struct table *table, size_t row, int column)
{
	return json_object_get(json_array_get(table->rows, row), table->columns[column].key);
}

struct quantity table_cell(const struct table *table, size_t row, int column)
{
	json_t *value = value_at(table, row, column);
	struct quantity out;

	if (json_is_integer(value))
		snprintf(out.text, sizeof(out.text), "%lld", json_integer_value(value));
	else if (json_is_real(value))
		snprintf(out.text, sizeof(out.text), "%.1f", json_real_value(value));
	else
		snprintf(out.text, sizeof(out.text), "%s", json_string_value(value) ?: "-");
	return out;
}

bool table_is_numeric(const struct table *table, int column)
{
	return json_is_number(value_at(table, 0, column));
}

static void print_cell(const struct table *table, int column, int width, const char *text)
{
	bool last = !table->columns[column + 1].key;

	if (!table_is_numeric(table, column))
		width = last ? 0 : -width;
	printf("%*s%s", width, text, last ? "\n" : "  ");
}

void table_print(const struct table *table)
{
	int widths[TABLE_COLUMNS] = {};

	for (int i = 0; table->columns[i].key; i++) {
		struct quantity heading = table->columns[i].heading;

		/* A unit keeps its case. */
		for (char *c = heading.text; *c && *c != '(' && *c != '/'; c++)
			*c = toupper(*c);
		widths[i] = strlen(heading.text);
		for (size_t row = 0; row < table->row_count; row++)
			widths[i] = MAX(widths[i], (int)strlen(table_cell(table, row, i).text));
		print_cell(table, i, widths[i], heading.text);
	}
	for (size_t row = 0; row < table->row_count; row++)
		for (int i = 0; table->columns[i].key; i++) {
			const char *whole = json_string_value(value_at(table, row, i));
			struct quantity cell = table_cell(table, row, i);

			print_cell(table, i, widths[i], whole ? whole : cell.text);
		}
}
