#include "policy/sections.h"

int breakers_read(struct reader *reader, const struct node *node, struct error *err)
{
	return node_error(node, err, "not implemented");
}

int backpressures_read(struct reader *reader, const struct node *node, struct error *err)
{
	return node_error(node, err, "not implemented");
}

void origin_write(struct writer *writer, const struct policy *policy)
{
}
