/* The sections of a policy that only `run` acts on. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/endpoint.h"
#include "maps/layout.h"
#include "policy/sections/responder.h"
#include "policy/sections/watch.h"

struct metrics_section {
	char listen[ENDPOINT_SIZE]; /* empty for none */
};

struct events_section {
	char file[PATH_MAX]; /* absolute; "-" for standard output; empty for none */
};

struct prefixes {
	struct prefix items[MAX_PREFIXES];
	int count;
};

struct gate_section {
	struct listener listener; /* its address is empty for no gate */
	struct prefixes trusted;
	struct ports ports; /* the site's */
	struct pattern_list exempt;
};

#define REDIS_SIZE 320
#define MAX_NODES 10000

struct cluster_section {
	char name[NAME_SIZE]; /* empty for none */
	char redis[REDIS_SIZE];
	char user[NAME_SIZE];
	char password_file[PATH_MAX];
	__u32 nodes; /* to assume until Redis has answered, or 0 */
};

struct redis_address {
	char host[REDIS_SIZE]; /* empty for a Unix socket */
	int port;
	char user[NAME_SIZE];
	unsigned int database;
};

/* HOST:PORT, a redis:// URL or a path. The error does not repeat @text, which may be secret. */
int redis_address_parse(const char *text, struct redis_address *address, struct error *err);
