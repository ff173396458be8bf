/* Writes YAML as a person would: blocks outside, and short lists and maps on one line. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

struct writer {
	FILE *out;
	int indent; /* levels of block around the next key */
	int flow;   /* brackets that are open on this line */
	bool fresh; /* nothing has been written inside the innermost of them */
	bool item;  /* the next key starts an item of a block list */
	char *text;
	size_t len;
};

void writer_start(struct writer *writer);

/* The text, to be freed. */
char *writer_finish(struct writer *writer);

/* In all of these, @key is NULL for an item of a list. */

/* Text that is known to need no quotes. */
void write_plain(struct writer *writer, const char *key, const char *text);
void write_number(struct writer *writer, const char *key, unsigned long long number);

/* Any UTF-8, quoted if some YAML reader might take it for something else. */
void write_string(struct writer *writer, const char *key, const char *text);

/* A list or a map on one line. @bracket is one of "[]{}". */
void write_open(struct writer *writer, const char *key, char bracket);
void write_close(struct writer *writer, char bracket);

/* A list or a map with a line for each entry. */
void write_block(struct writer *writer, const char *key);
void write_block_end(struct writer *writer);

/* A map with a line for each key, as an item of a block. End it with write_block_end(). */
void write_block_item(struct writer *writer);
