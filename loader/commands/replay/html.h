/* One self-contained HTML file. It is built in memory, and appears whole or not at all. */
#pragma once

#include <stdio.h>

#include "commands/replay/table.h"

struct page {
	FILE *out; /* for markup and numbers; all text goes through page_text() */
	char *bytes;
	size_t length;
};

/* Whether a page could be saved there, to be known before the work is done. */
int page_check_path(const char *path, struct error *err);

/* @page must not move until it is saved. */
void page_begin(struct page *page, const char *title);
void page_text(struct page *page, const char *text);
void page_element(struct page *page, const char *tag, const char *text);
void page_grid(struct page *page, const struct grid *grid);

/* Frees the page, whatever it returns. */
int page_save(struct page *page, const char *path, struct error *err);
