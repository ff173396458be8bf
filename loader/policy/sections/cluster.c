/* The section `cluster`, and a limit's `scope`. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "policy/sections/sections.h"

#define DEFAULT_REDIS_PORT 6379
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

int cluster_host(const struct cluster_section *cluster, char host[REDIS_SIZE])
{
	const char *text = cluster->redis;
	bool bracketed = *text == '[';
	size_t length =
		strspn(text + bracketed, bracketed ? "0123456789abcdefABCDEF:." : HOST_CHARACTERS);
	const char *rest = text + bracketed + length;
	__u64 port = DEFAULT_REDIS_PORT;

	snprintf(host, REDIS_SIZE, "%.*s", (int)length, text + bracketed);
	if (!length || (bracketed && *rest++ != ']'))
		return 0;
	return !*rest || (*rest == ':' && digits_parse(rest + 1, 65535, &port)) ? (int)port : 0;
}

/* The text is not repeated in the error: a URL may hold a password. */
static int read_redis(struct reader *reader, const struct node *node, struct error *err)
{
	struct cluster_section *cluster = &reader->policy->cluster;
	int ret = node_expect(node, NODE_SCALAR, err);
	char host[REDIS_SIZE];

	if (ret)
		return ret;
	if (snprintf(cluster->redis, REDIS_SIZE, "%s", node->text) >= REDIS_SIZE ||
	    (*node->text != '/' && !cluster_host(cluster, host)))
		return node_error(node, err,
				  "expected HOST:PORT, [IPV6]:PORT or the absolute path of a "
				  "socket, in at most %d characters",
				  REDIS_SIZE - 1);
	return 0;
}

static int read_name(struct reader *reader, const struct node *node, struct error *err)
{
	return node_name(node, reader->policy->cluster.name, err);
}

static int read_password_file(struct reader *reader, const struct node *node, struct error *err)
{
	return node_path(reader, node, reader->policy->cluster.password_file, err);
}

static int read_user(struct reader *reader, const struct node *node, struct error *err)
{
	if (!reader->policy->cluster.password_file[0])
		return node_error(node->key, err, "a user needs a \"password-file\"");
	return node_name(node, reader->policy->cluster.user, err);
}

static int read_nodes(struct reader *reader, const struct node *node, struct error *err)
{
	return node_number(node, 1, MAX_NODES, &reader->policy->cluster.nodes, err);
}

int cluster_read(struct reader *reader, const struct node *node, struct error *err)
{
	static const struct key keys[] = {
		{ "redis", read_redis, .required = true },
		{ "name", read_name, .required = true },
		{ "password-file", read_password_file },
		{ "user", read_user },
		{ "nodes", read_nodes },
		{},
	};

	return node_read_keys(reader, node, keys, err);
}

void cluster_write(struct writer *writer, const struct policy *policy)
{
	const struct cluster_section *cluster = &policy->cluster;

	if (!cluster->name[0])
		return;
	write_open(writer, "cluster", '{');
	write_string(writer, "redis", cluster->redis);
	write_string(writer, "name", cluster->name);
	if (cluster->password_file[0])
		write_string(writer, "password-file", cluster->password_file);
	if (cluster->user[0])
		write_string(writer, "user", cluster->user);
	if (cluster->nodes)
		write_number(writer, "nodes", cluster->nodes);
	write_close(writer, '}');
}

int scope_read(struct reader *reader, const struct node *node, struct error *err)
{
	static const char *const scopes[] = { [false] = "node", [true] = "cluster" };
	int scope = node_word(node, "scope", WORDS(scopes), err);
	struct limit *limit = reader->limit;

	if (scope <= 0)
		return scope;
	limit->clustered = true;
	if (!reader->policy->cluster.name[0])
		return node_error(node, err, "this needs a \"cluster\" section");
	if (limit->per == PER_FLOW || limit->per == PER_DESTINATION)
		return node_error(node, err, "a cluster counts per source, per group or for all");
	if (limit->algorithm == ALGORITHM_SLIDING_WINDOW || limit->queue ||
	    limit->count == COUNT_OPEN_CONNECTIONS)
		return node_error(
			node, err,
			"a cluster cannot share a sliding window, a queue or open connections");
	return 0;
}

bool policy_vouches_for(const struct policy *policy, const char *origin)
{
	for (int i = 0; i < policy->limit_count; i++)
		if (!strcmp(policy->limits[i].name, origin))
			return !policy->limits[i].penalty.trust_any;
	for (int i = 0; i < policy->watch.rule_count; i++)
		if (!strcmp(policy->watch.rules[i].name, origin))
			return true;
	return !strcmp(origin, "challenge");
}
