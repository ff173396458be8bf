#include "policy/sections.h"

int responder_read(struct reader *reader, const struct node *node, struct error *err)
{
	return node_error(node, err, "not implemented");
}

void responder_write(struct writer *writer, const struct policy *policy)
{
}
