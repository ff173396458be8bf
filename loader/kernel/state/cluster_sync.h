/* The program's side of a cluster: what it has admitted, and what the cluster owes. */
#pragma once

#include "kernel/generation.h"
#include "maps/cluster.h"

struct ledger;

typedef void usage_visitor(void *context, const struct usage *usage);

/* What was reported before this is thrown away. */
int ledger_open(const struct generation *gen, usage_visitor *visit, void *context,
		struct ledger **result, struct error *err);
void ledger_close(struct ledger *ledger);

/* Visits the reports that have come since the last call. */
void ledger_read(struct ledger *ledger);

int ledger_debit(const struct generation *gen, const struct remote_debt *debts, size_t count,
		 struct error *err);

/* Whether a service is exchanging counts with Redis. */
bool cluster_is_joined(const struct generation *gen);
