/* Reads a document by tables of keys, and its scalars as typed values. Every error has a place. */
#pragma once

#include "base/did_you_mean.h"
#include "maps/layout.h"
#include "policy/yaml/document.h"

struct reader;

typedef int node_reader(struct reader *reader, const struct node *node, struct error *err);

/* A table of these ends with an empty one. */
struct key {
	const char *name;
	node_reader *read;
	bool required;
};

/*
 * Reads a map whose keys are fixed, refusing unknown, repeated and missing ones. Values are read in
 * the table's order, not the file's, so each may rely on those above it.
 */
int node_read_keys(struct reader *reader, const struct node *map, const struct key *keys,
		   struct error *err);

/* Reads each value of a map whose keys are names that the user chose, refusing repeated ones. */
int node_read_named(struct reader *reader, const struct node *map, node_reader *read,
		    struct error *err);

/* Reads each item of a list. Anything else stands for a list of one. */
int node_read_list(struct reader *reader, const struct node *list, node_reader *read,
		   struct error *err);

/* The same, where an empty list would be mistaken for no condition at all. */
int node_read_some(struct reader *reader, const struct node *list, node_reader *read,
		   struct error *err);

/* The value of a key, in any letter case, or NULL. */
const struct node *node_get(const struct node *map, const char *key);

/* Refuses any other kind of node. After NODE_SCALAR, node->text may be used. */
int node_expect(const struct node *node, enum node_kind kind, struct error *err);

/* The index of the node's word. @what is a noun for errors: "algorithm". */
int node_word(const struct node *node, const char *what, struct words words, struct error *err);

int node_bool(const struct node *node, bool *value, struct error *err);
int node_number(const struct node *node, __u32 min, __u32 max, __u32 *value, struct error *err);
int node_duration(const struct node *node, __u64 *ms, struct error *err);

/* A name that is safe in a path, a label and a terminal. */
int node_name(const struct node *node, char name[NAME_SIZE], struct error *err);
