/* Reads the nodes of a document as typed values. Every error has a place. */
#pragma once

#include "base/did_you_mean.h"
#include "maps/layout.h"
#include "policy/yaml/document.h"

/* The value of a key, in any letter case, or NULL. */
const struct node *node_get(const struct node *map, const char *key);

/* Refuses any other kind of node. After NODE_SCALAR, node->text may be used. */
int node_expect(const struct node *node, enum node_kind kind, struct error *err);

/* The index of the node's word. @what is a noun for errors: "algorithm". */
int node_word(const struct node *node, const char *what, struct words words, struct error *err);

int node_number(const struct node *node, __u32 min, __u32 max, __u32 *value, struct error *err);

/* A name that is safe in a path, a label and a terminal. */
int node_name(const struct node *node, char name[NAME_SIZE], struct error *err);
