/* What the readers of a list file's formats share. */
#pragma once

#include <stdio.h>

#include "policy/lists/lists.h"

#define LIST_MAX_LINE_BYTES 4096
#define LIST_MAX_LINES (4 * MAX_LIST_ENTRIES)
/* Parsed, JSON takes ten times its size or more. */
#define LIST_MAX_JSON_BYTES (32 << 20)

#define ADDRESS_CHARACTERS "0123456789abcdefABCDEF.:/-"

struct listfile {
	FILE *stream;
	size_t line; /* the one to blame for an error, or 0 for the whole file */
	size_t entries;
	list_visitor *visit;
	void *context;
};

int listfile_add(struct listfile *file, const struct range *range, struct error *err);

/* A range whose ends stand in two columns, or under two keys. */
int listfile_add_ends(struct listfile *file, const char *first, const char *last,
		      struct error *err);

/* True if some of @text was meant as an address, whether or not it is a valid one. */
bool listfile_resembles_address(const char *text);

/* A line that is neither blank nor a comment. Cuts up @line. */
int listfile_read_line(struct listfile *file, char *line, struct error *err);

/* The rest of the stream, as one JSON value or several. */
int listfile_read_json(struct listfile *file, struct error *err);
