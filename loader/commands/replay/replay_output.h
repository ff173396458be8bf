/* What a replay found, as text, JSON and a page. */
#pragma once

#include <stdio.h>

#include "commands/common/command.h"
#include "replay/report.h"

#define TABLE_COLUMNS 8

/* A JSON array of objects as a table, so that text, page and JSON cannot disagree. */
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

/* One self-contained HTML file. It is built in memory, and appears whole or not at all. */
struct html {
	FILE *out; /* for markup and numbers; all text goes through html_text() */
	char *bytes;
	size_t length;
};

/* Whether a page could be saved there, to be known before the work is done. */
int html_check_path(const char *path, struct error *err);

/* @html must not move until it is saved. */
void html_begin(struct html *html, const char *title);
void html_text(struct html *html, const char *text);
void html_element(struct html *html, const char *tag, const char *text);
void html_table(struct html *html, const struct table *table);

/* Frees the page, whatever it returns. */
int html_save(struct html *html, const char *path, struct error *err);

#define MAX_CURVES 4

struct curve {
	const char *label;
	const struct timeline *timeline;
};

struct chart {
	const struct curve *curves; /* their timelines have the same bins and the same offers */
	int count;
	const char *noun;   /* what they count, with a capital */
	const char *origin; /* names their start */
	bool fits_phones;   /* a narrow screen gets a narrow drawing; for one curve only */
};

/* Offered and passed over time, as SVG: rates above, and running totals below. */
void chart_draw(struct html *html, const struct chart *chart);
/* The rates of the first curve, as text. */
void chart_print(const struct chart *chart);

struct replay_output {
	/* One; or with --compare one for each algorithm, over the same bins. */
	const struct report *reports[ALGORITHM_COUNT];
	int count;
	const struct feed *feed;
	size_t top;
};

/* Returns the exit status. */
int replay_output_present(const struct args *args, const struct replay_output *replay_output);
