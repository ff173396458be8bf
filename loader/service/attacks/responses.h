/* What the limits have refused of late, and how that is put in an attack's record. */
#pragma once

#include "kernel/state/counters.h"
#include "service/attacks/record.h"

/* Makes @news what has been counted since @before, and @before the present. */
int totals_advance(const struct generation *gen, struct totals *before, struct totals *news,
		   struct error *err);

/* Adds @share of the refusals in @news by the policy's limits at that venue. */
void responses_add_written(struct attack_record *record, const struct generation *gen,
			   const struct totals *news, enum venue at, double share);
/* The same for the deny list and the bans. */
void responses_add_listed(struct attack_record *record, const struct totals *news, double share);
void responses_add_live(struct attack_record *record, const struct generation *gen, int index,
			const struct live_limit *limit, __u64 refused);
