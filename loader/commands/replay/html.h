/* One self-contained HTML file. It is built in memory, and appears whole or not at all. */
#pragma once

#include <stdio.h>

#include "commands/replay/table.h"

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
