#include "kernel/flood/slots.h"

#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "kernel/state/counters.h"

/* Long enough for any packet that found the old limit in force to be done with it. */
#define SETTLE_US 1000

bool slot_limit_read(const struct generation *gen, int index, struct slot_limit *limit)
{
	*limit = gen->samples ? gen->samples->slots[index] : (struct slot_limit){};
	limit->text[sizeof(limit->text) - 1] = '\0';
	return limit->until_ns > generation_now_ns(gen);
}

static int choose(const struct slot_limit *slots, const struct slot_limit *limit, __u32 kept)
{
	int chosen = -1;

	for (int i = 0; i < SLOT_COUNT; i++) {
		if (kept >> i & 1)
			continue;
		if (!strcmp(slots[i].text, limit->text))
			return i;
		if (chosen < 0 || slots[i].until_ns < slots[chosen].until_ns)
			chosen = i;
	}
	return chosen;
}

int slot_limit_apply(const struct generation *gen, const struct slot_limit *limit, __u64 for_ns,
		     __u32 *kept, struct error *err)
{
	int index = choose(gen->samples->slots, limit, *kept);
	struct slot_limit next = *limit, *slot;
	struct totals totals;
	int ret;

	if (index < 0)
		return error_set(err, -ENOSPC, "all %d slots are in use", SLOT_COUNT);
	ret = counters_read(gen, &totals, err);
	if (ret)
		return ret;
	slot = &gen->samples->slots[index];
	if (__atomic_exchange_n(&slot->until_ns, 0, __ATOMIC_SEQ_CST) > generation_now_ns(gen))
		usleep(SETTLE_US);
	next.until_ns = 0;
	next.since_ns = generation_now_ns(gen);
	next.refused_before = totals.slots[index].packets;
	*slot = next;
	__atomic_store_n(&slot->until_ns, next.since_ns + for_ns, __ATOMIC_RELEASE);
	*kept |= 1U << index;
	return index;
}

void slot_limit_renew(const struct generation *gen, int index, const struct slot_limit *limit,
		      __u64 for_ns)
{
	__sync_bool_compare_and_swap(&gen->samples->slots[index].until_ns, limit->until_ns,
				     generation_now_ns(gen) + for_ns);
}

int slot_limits_withdraw(const struct generation *gen)
{
	int count = 0;

	for (int i = 0; i < SLOT_COUNT; i++)
		count += __atomic_exchange_n(&gen->samples->slots[i].until_ns, 0,
					     __ATOMIC_RELAXED) > generation_now_ns(gen);
	return count;
}
