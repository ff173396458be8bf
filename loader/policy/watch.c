#include "policy/sections.h"

int watch_read(struct reader *reader, const struct node *node, struct error *err)
{
	return node_error(node, err, "not implemented");
}

void watch_write(struct writer *writer, const struct policy *policy)
{
}
