/* YAML as a tree in which every node knows where it came from. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#include "base/did_you_mean.h"
#include "base/error.h"
#include "maps/layout.h"

#define DOCUMENT_MAX_DEPTH 16

enum node_kind {
	NODE_EMPTY, /* nothing, ~ or null */
	NODE_SCALAR,
	NODE_LIST,
	NODE_MAP,
};

struct place {
	const char *source;	   /* a file or a flag; borrowed */
	unsigned int line, column; /* from 1; a flag has neither */
};

struct node {
	enum node_kind kind;
	struct place place;
	char *text;	  /* of a scalar */
	struct node *key; /* if the parent is a map */
	struct node *parent, *next;
	struct node *first, *last; /* the items of a list, or the values of a map */
};

/* Exactly one document, which is not empty and has no aliases or tags. */
int document_parse(const char *text, size_t len, const char *source, struct node **root,
		   struct error *err);
void document_free(struct node *root);

/* Appends a node to @parent, if there is one. Only a map's values have a @key. */
struct node *node_add(struct node *parent, const char *key, enum node_kind kind, const char *text,
		      struct place place);

/* Sets an error that starts with the node's place, and returns -EINVAL. */
int node_error(const struct node *node, struct error *err, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Puts the node's place before an error that is already set, unless @code is 0. Returns @code. */
int node_blame(const struct node *node, int code, struct error *err);

static inline const struct node *node_root(const struct node *node)
{
	while (node->parent)
		node = node->parent;
	return node;
}

/* Reads the nodes of a document as typed values. Every error has a place. */

/* The value of a key, in any letter case, or NULL. */
const struct node *node_get(const struct node *map, const char *key);

/* Refuses any other kind of node. After NODE_SCALAR, node->text may be used. */
int node_expect(const struct node *node, enum node_kind kind, struct error *err);

/* The index of the node's word. @what is a noun for errors: "algorithm". */
int node_word(const struct node *node, const char *what, struct words words, struct error *err);

/* These two take a scalar. */
int node_number(const struct node *node, __u32 min, __u32 max, __u32 *value, struct error *err);
/* A name that is safe in a path, a label and a terminal. */
int node_name(const struct node *node, char name[NAME_SIZE], struct error *err);

/* Writes YAML as a person would: blocks outside, and short lists and maps on one line. */
struct writer {
	FILE *out;
	int indent;   /* levels of block around the next key */
	int flow;     /* brackets that are open on this line */
	bool fresh;   /* nothing has been written inside the innermost of them */
	bool item;    /* the next key starts an item of a block list */
	bool listing; /* write_item() has opened a list */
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
/* Adds to such a list at @key. The first opens it, so that an empty list is left out. */
void write_item(struct writer *writer, const char *key, const char *text);

/* A list or a map with a line for each entry. */
void write_block(struct writer *writer, const char *key);
void write_block_end(struct writer *writer);

/* A map with a line for each key, as an item of a block. End it with write_block_end(). */
void write_block_item(struct writer *writer);
