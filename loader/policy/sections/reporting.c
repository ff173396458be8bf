/* The sections `metrics` and `events`. */
#include <string.h>

#include "policy/keys/keys.h"

const struct key metrics_keys[] = {
	{ "listen", "An address and port.", MEMBER(struct metrics_section, listen), ENDPOINT,
	  .required = true },
	{},
};

static int read_file(const struct field *field, const struct node *node, struct error *err)
{
	return node->kind == NODE_SCALAR && !strcmp(node->text, "-")
		       ? 0
		       : key_read_path(field, node, err);
}

const struct key events_keys[] = {
	{ "file", "By default, standard output.", MEMBER(struct events_section, file), read_file,
	  key_write_text },
	{},
};

int events_read(const struct field *field, const struct node *node, struct error *err)
{
	strcpy(field->policy->events.file, "-");
	return node->kind == NODE_EMPTY ? 0 : key_read_map(field, node, err);
}
