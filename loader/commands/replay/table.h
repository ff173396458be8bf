/* A JSON array of objects as a table, so that text, page and JSON cannot disagree. */
#pragma once

#include <jansson.h>

#include "base/units.h"

#define TABLE_COLUMNS 8

struct table {
	const char *title;
	struct column {
		const char *key;
		struct quantity heading;
	} columns[TABLE_COLUMNS + 1]; /* until one with no key */
	json_t *rows;
	size_t row_count; /* to be shown */
};

void table_drop_column(struct table *table, const char *key);

struct quantity table_cell(const struct table *table, size_t row, int column);
bool table_is_numeric(const struct table *table, int column);

void table_print(const struct table *table);
