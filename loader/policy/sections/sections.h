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

/* What fits the path of a Unix socket. */
#define REDIS_SIZE 108
#define MAX_NODES 10000

struct cluster_section {
	char name[NAME_SIZE]; /* empty for none */
	char redis[REDIS_SIZE];
	char user[NAME_SIZE];
	char password_file[PATH_MAX];
	__u32 nodes; /* to assume until Redis has answered, or 0 */
};

/* Returns the TCP port, or 0 if the address is not a host's. */
int cluster_host(const struct cluster_section *cluster, char host[REDIS_SIZE]);
