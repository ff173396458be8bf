/* The sections `metrics` and `events`. */
#include <string.h>

#include "policy/reader.h"
#include "policy/sections/sections.h"

static int read_listen(struct reader *reader, const struct node *node, struct error *err)
{
	return node_endpoint(node, reader->policy->metrics.listen, err);
}

int metrics_read(struct reader *reader, const struct node *node, struct error *err)
{
	static const struct key keys[] = {
		{ "listen", read_listen, .required = true },
		{},
	};

	return node_read_keys(reader, node, keys, err);
}

void metrics_write(struct writer *writer, const struct policy *policy)
{
	if (!policy->metrics.listen[0])
		return;
	write_open(writer, "metrics", '{');
	write_string(writer, "listen", policy->metrics.listen);
	write_close(writer, '}');
}

static int read_file(struct reader *reader, const struct node *node, struct error *err)
{
	if (node->kind == NODE_SCALAR && !strcmp(node->text, "-"))
		return 0;
	return node_path(reader, node, reader->policy->events.file, err);
}

int events_read(struct reader *reader, const struct node *node, struct error *err)
{
	static const struct key keys[] = {
		{ "file", read_file },
		{},
	};

	strcpy(reader->policy->events.file, "-");
	return node->kind == NODE_EMPTY ? 0 : node_read_keys(reader, node, keys, err);
}

void events_write(struct writer *writer, const struct policy *policy)
{
	if (!policy->events.file[0])
		return;
	write_open(writer, "events", '{');
	write_string(writer, "file", policy->events.file);
	write_close(writer, '}');
}
