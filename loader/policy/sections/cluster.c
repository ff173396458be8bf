/* The section `cluster`. */
#include <stdio.h>
#include <string.h>

#include "policy/keys/keys.h"

#define IN_CLUSTER(member) MEMBER(struct cluster_section, member)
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
static int read_redis(const struct field *field, const struct node *node, struct error *err)
{
	struct cluster_section *cluster = field->object;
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

static int check_user(const struct field *field, const struct node *node, struct error *err)
{
	if (!field->policy->cluster.password_file[0])
		return node_error(node->key, err, "a user needs a \"password-file\"");
	return 0;
}

const struct key cluster_keys[] = {
	{ "redis", "HOST:PORT, or the path of a socket.", IN_CLUSTER(redis), read_redis,
	  key_write_text, .required = true },
	{ "name", "Nodes of one name are one cluster.", IN_CLUSTER(name), NAME, .required = true },
	{ "password-file", "Its first line is the password.", IN_CLUSTER(password_file), PATH },
	{ "user", "An ACL user.", IN_CLUSTER(user), NAME, .check = check_user },
	{ "nodes", "How many to assume until Redis has answered.", IN_CLUSTER(nodes),
	  NUMBER(1, MAX_NODES) },
	{},
};
