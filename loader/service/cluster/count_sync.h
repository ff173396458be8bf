/* What this node has admitted and Redis has not yet heard of, and the debts that come back. */
#pragma once

#include "service/cluster/sync.h"

struct counts;

/* With no clustered limit it counts nothing. */
int counts_open(const struct generation *gen, struct counts **result, struct error *err);
void counts_close(struct counts *counts);

/* Takes the program's reports. Unless @keep, it forgets them and all earlier ones. */
void counts_collect(struct counts *counts, bool keep);

/* Moves a batch into @request: caps first, then sources in the order in which they reported. */
int counts_ask(struct counts *counts, const struct generation *gen, struct sync_request *request,
	       struct error *err);

int counts_settle(const struct generation *gen, const struct sync_request *request,
		  const struct sync_reply *reply, struct error *err);
