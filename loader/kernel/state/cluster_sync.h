/* The program's side of a cluster: what it has admitted, and what the cluster owes. */
#pragma once

#include "kernel/generation.h"
#include "maps/cluster.h"

#define NODE_SIZE 17

struct cluster_sync;

typedef void usage_visitor(void *context, const struct usage *usage);

/* What was reported before this is thrown away. */
int cluster_sync_open(const struct generation *gen, usage_visitor *visit, void *context,
		      struct cluster_sync **result, struct error *err);
void cluster_sync_close(struct cluster_sync *cluster_sync);

/* Visits the reports that have come since the last call. */
void cluster_sync_read(struct cluster_sync *cluster_sync);

int cluster_sync_apply(const struct generation *gen, const struct remote_debt *debts, size_t count,
		       struct error *err);

/* Whether a service is exchanging counts with Redis. */
bool cluster_is_connected(const struct generation *gen);

/* What Redis last said, which outlasts the service. */
struct cluster_state cluster_state_read(const struct generation *gen);
void cluster_state_write(const struct generation *gen, struct cluster_state state);

/* The limit and class of a bucket that the program has named. False if the policy has lost it. */
bool cluster_locate(const struct generation *gen, const struct bucket_name *name, __u8 *limit,
		    __u8 *cls);
/* A bit for the ID of each limit that is not per source. */
__u64 cluster_cap_ids(const struct generation *gen);
/* Names this node for as long as the interface's state lasts, and gives away none of its secret. */
void cluster_node_name(const struct generation *gen, char *hex, size_t size);
