/* The program's side of a cluster: what it has admitted, and what the cluster owes. */
#pragma once

#include "kernel/generation.h"
#include "maps/cluster.h"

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
bool cluster_is_joined(const struct generation *gen);
