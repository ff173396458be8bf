#include "replay/offenders.h"

#include <search.h>

#include "base/util.h"
#include "kernel/dynset/dynset.h"
#include "kernel/state/counters.h"

static int compare_offenders(const void *left, const void *right)
{
	const struct penalised_source *a = left, *b = right;

	return a->limit - b->limit
		       ?: a->prefix.ipv6 - b->prefix.ipv6
		       ?: address_compare(a->prefix.address, b->prefix.address);
}

static void add(struct offenders *offenders, const struct penalised_source *offender)
{
	struct penalised_source **known = tfind(offender, &offenders->tree, compare_offenders);

	if (known) {
		(*known)->times++;
	} else if (offenders->count == MAX_OFFENDERS) {
		offenders->overflowed = true;
	} else {
		/* All at once, since the tree points into it. */
		if (!offenders->items)
			offenders->items = must(calloc(MAX_OFFENDERS, sizeof(*offender)));
		offenders->items[offenders->count] = *offender;
		must(tsearch(&offenders->items[offenders->count++], &offenders->tree,
			     compare_offenders));
	}
}

int offenders_check(struct offenders *offenders, const struct engine *engine,
		    const struct pkt_event *seen, struct error *err)
{
	const struct generation *gen = engine->sim.gen;
	__u64 now_ns = generation_now_ns(gen);
	bool ipv6 = seen->flags & PKT_F_IPV6;
	const struct limit *limit;
	struct totals totals;
	int ret;

	if (seen->limit >= gen->policy->limit_count)
		return 0;
	limit = &gen->policy->limits[seen->limit];
	/*
	 * The counters cost system calls. A penalty of this instant shows in its class's
	 * expiry.
	 */
	if (!limit->penalty.after || dynset_penalty_until_ns(gen, seen->limit, ipv6) <
					     now_ns + limit->penalty.for_ms * NS_PER_MS)
		return 0;
	ret = counters_read(gen, &totals, err);
	if (ret || totals.limits[seen->limit].penalties == offenders->penalties[seen->limit])
		return ret;
	offenders->penalties[seen->limit]++;
	add(offenders, &(struct penalised_source){
			       .prefix = prefix_of(seen->source, ipv6, limit->prefix_length[ipv6]),
			       .limit = seen->limit,
			       .first_ns = now_ns,
			       .times = 1 });
	return 0;
}

static void keep(void *item)
{
}

void offenders_free(struct offenders *offenders)
{
	tdestroy(offenders->tree, keep);
	free(offenders->items);
}
