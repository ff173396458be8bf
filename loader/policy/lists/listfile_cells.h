/* A line of a list, as cells. */
#pragma once

#include <csv.h>

#include "policy/lists/listfile.h"

#define DELIMITERS ",;|\t"

/* Start it zeroed, with csv_init() on its parser. */
struct row {
	struct csv_parser csv;
	char delimiter;	      /* 0 if there are only words, which then count as the columns */
	unsigned int columns; /* including the empty ones, */
	unsigned int filled;  /* and without them */
	bool statement;	      /* words lead up to an address, as in "add bad 192.0.2.1" */
	bool ended;
	size_t count, used;
	struct cell cells[LIST_MAX_LINE_BYTES / 2 + 2];
	char text[LIST_MAX_LINE_BYTES + 8];
};

/*
 * Prefers the @usual delimiter to others. Takes more lines from @file, if there is one, to finish a
 * quoted cell. Changes @line.
 */
int row_split(struct row *row, struct listfile *file, char *line, char usual, struct error *err);
