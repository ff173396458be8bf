/* YAML as a tree in which every node knows where it came from. */
#pragma once

#include <stddef.h>

#include "base/error.h"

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
