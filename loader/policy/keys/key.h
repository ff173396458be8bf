/*
 * Each key of a policy is one row of a table. Reading a file, writing it back and comparing two
 * policies all follow from the rows.
 */
#pragma once

#include "policy/policy.h"
#include "policy/yaml/yaml.h"

/* One key, in one place of one policy. */
struct field {
	const struct key *key;
	void *object; /* the struct that the key's table describes */
	void *value;  /* the key's member of that struct */
	struct policy *policy;
	struct limit *limit; /* the limit that the key is in, if any */
	const char *base;    /* the directory that paths are relative to */
};

/* Unless the key has keys of its own, @node is a scalar. */
typedef int key_reader(const struct field *field, const struct node *node, struct error *err);
/* Writes nothing for a value that is absent, or is the default. */
typedef void key_writer(const struct field *field, struct writer *out);

/* How often a key's reader is called. */
enum items {
	ITEMS_ONE,
	ITEMS_ANY,   /* for each item of a list. Anything else stands for a list of one */
	ITEMS_SOME,  /* likewise, where an empty list would be mistaken for no condition */
	ITEMS_NAMED, /* for each value of a map whose keys the user chose */
};

/* A table ends with an empty row. Keys are read in its order, so each may rely on those above. */
struct key {
	const char *name;
	size_t offset, size;
	key_reader *read;
	key_writer *write;
	/* The rest are optional. */
	key_reader *check;	/* called once the value has been read */
	const struct key *keys; /* of the map or maps inside */
	struct words words;
	const char *noun; /* what errors call one of the words */
	__u64 min, max;
	__u64 preset; /* the number that stands in for an absent key */
	enum items items;
	bool writes_preset;
	bool required;
	bool takes_any_node; /* its reader checks the kind */
};

/* These fill a row's offset and size, */
#define MEMBER(type, member) offsetof(type, member), sizeof(((type *)0)->member)
#define WHOLE_OBJECT 0, 0

/* and these its reader and writer. */
#define NUMBER(least, most) key_read_number, key_write_number, .min = (least), .max = (most)
#define DURATION key_read_duration, key_write_duration
#define DURATION_IN(least_ms, most_ms) DURATION, .min = (least_ms), .max = (most_ms)
#define BOOLEAN key_read_boolean, key_write_boolean
#define ONE_OF(names) \
	key_read_word, key_write_word, .words = { names, ARRAY_SIZE(names), sizeof(char *) }
#define NAME key_read_name, key_write_text
#define PATH key_read_path, key_write_text
#define ENDPOINT key_read_endpoint, key_write_text
#define PORTS key_read_ports, key_write_ports, .items = ITEMS_SOME
#define MAP_OF(table) key_read_map, key_write_map, .keys = (table)

key_reader key_read_number, key_read_duration, key_read_boolean, key_read_word, key_read_name;
key_reader key_read_path, key_read_endpoint, key_read_ports, key_read_map;
key_writer key_write_number, key_write_duration, key_write_boolean, key_write_word, key_write_text;
key_writer key_write_ports, key_write_map, patterns_write;

/* The member, as a number of whatever size it has. */
__u64 field_get(const struct field *field);
void field_set(const struct field *field, __u64 number);
/* Calls its writer, and closes any list that write_item() has opened. */
void field_write(const struct field *field, struct writer *out);

/* The field of @key in @object, which lies somewhere under @outer. */
struct field field_of(const struct field *outer, const struct key *key, const void *object);

/* Reads @map into @object by outer->key->keys, refusing unknown, repeated and missing keys. */
int keys_read(const struct field *outer, void *object, const struct node *map, struct error *err);
void keys_write(const struct field *outer, const void *object, struct writer *out);
/* Writes an array of such objects as a list, with a line for each key. */
void keys_write_list(const struct field *outer, const void *first, size_t size, int count,
		     struct writer *out);
/* Whether keys_write() would write anything of field->value. */
bool keys_are_set(const struct field *field);
