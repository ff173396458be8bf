/* The section `cluster`. */
#include <errno.h>
#include <event2/http.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>

#include "base/util.h"
#include "policy/keys/keys.h"

#define IN_CLUSTER(member) MEMBER(struct cluster_section, member)
#define DEFAULT_REDIS_PORT 6379
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
#define MAX_SOCKET_PATH (sizeof(((struct sockaddr_un *)0)->sun_path) - 1)

static int malformed(struct error *err)
{
	return error_set(err, -EINVAL,
			 "expected HOST:PORT, [IPV6]:PORT, redis://[USER@]HOST[:PORT][/DB] or the "
			 "absolute path of a socket");
}

static int read_uri(const struct evhttp_uri *uri, struct redis_address *address, struct error *err)
{
	const char *scheme = evhttp_uri_get_scheme(uri) ?: "",
		   *host = evhttp_uri_get_host(uri) ?: "";
	const char *user = evhttp_uri_get_userinfo(uri) ?: "",
		   *path = evhttp_uri_get_path(uri) ?: "";
	int bracketed = *host == '[', port = evhttp_uri_get_port(uri);
	__u64 database = 0;

	if (!strcasecmp(scheme, "rediss"))
		return error_set(err, -EINVAL,
				 "xdplimit speaks no TLS; name a local tunnel, such as stunnel");
	if (strchr(user, ':'))
		return error_set(
			err, -EINVAL,
			"'show' prints the policy, so take the password out of the URL, and "
			"put it in a password-file");
	if (strcasecmp(scheme, "redis") != 0 || !*host || !port ||
	    (!bracketed && host[strspn(host, HOST_CHARACTERS)]) || strlen(user) >= NAME_SIZE ||
	    user[strspn(user, HOST_CHARACTERS)] || evhttp_uri_get_query(uri) ||
	    evhttp_uri_get_fragment(uri) ||
	    (*path && path[1] && !digits_parse(path + 1, INT_MAX, &database)))
		return malformed(err);
	snprintf(address->host, REDIS_SIZE, "%.*s", (int)strlen(host) - 2 * bracketed,
		 host + bracketed);
	snprintf(address->user, NAME_SIZE, "%s", user);
	address->port = port < 0 ? DEFAULT_REDIS_PORT : port;
	address->database = database;
	return 0;
}

int redis_address_parse(const char *text, struct redis_address *address, struct error *err)
{
	size_t most = *text == '/' ? MAX_SOCKET_PATH : REDIS_SIZE - 1;
	char url[REDIS_SIZE + sizeof("redis://")];
	struct evhttp_uri *uri;
	int ret;

	*address = (struct redis_address){};
	if (strlen(text) > most)
		return error_set(err, -EINVAL, "longer than %zu characters", most);
	if (*text == '/')
		return 0;
	snprintf(url, sizeof(url), "%s%s", strchr(text, '/') ? "" : "redis://", text);
	uri = evhttp_uri_parse(url);
	if (!uri)
		return malformed(err);
	ret = read_uri(uri, address, err);
	evhttp_uri_free(uri);
	return ret;
}

static int read_redis(const struct field *field, const struct node *node, struct error *err)
{
	struct cluster_section *cluster = field->object;
	struct redis_address address;

	if (redis_address_parse(node->text, &address, err))
		return node_blame(node, -EINVAL, err);
	if (address.user[0] && node_get(node->parent, "user"))
		return node_error(node, err, "give the user in the URL or as \"user\", not both");
	if (address.user[0] && !node_get(node->parent, "password-file"))
		return node_error(node, err, "a user needs a \"password-file\"");
	snprintf(cluster->redis, REDIS_SIZE, "%s", node->text);
	return 0;
}

static int check_user(const struct field *field, const struct node *node, struct error *err)
{
	if (!field->policy->cluster.password_file[0])
		return node_error(node->key, err, "a user needs a \"password-file\"");
	return 0;
}

const struct key cluster_keys[] = {
	{ "redis", IN_CLUSTER(redis), read_redis, key_write_text, .required = true },
	{ "name", IN_CLUSTER(name), NAME, .required = true },
	{ "password-file", IN_CLUSTER(password_file), PATH },
	{ "user", IN_CLUSTER(user), NAME, .check = check_user },
	{ "nodes", IN_CLUSTER(nodes), NUMBER(1, MAX_NODES) },
	{},
};
