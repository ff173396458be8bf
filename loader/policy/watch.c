/* The section `watch`. */
#include "policy/sections.h"

static int read_log(struct reader *reader, const struct node *node, struct error *err)
{
	return node_path(reader, node, reader->policy->watch.log, err);
}

int watch_read(struct reader *reader, const struct node *node, struct error *err)
{
	static const struct key keys[] = {
		{ "log", read_log, .required = true },
		{ "breaker", breakers_read },
		{ "backpressure", backpressures_read },
		{},
	};

	return node_read_keys(reader, node, keys, err);
}

void watch_write(struct writer *writer, const struct policy *policy)
{
	if (!policy->watch.log[0])
		return;
	write_block(writer, "watch");
	write_string(writer, "log", policy->watch.log);
	origin_write(writer, policy);
	write_block_end(writer);
}
