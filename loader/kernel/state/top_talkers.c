#include "kernel/state/top_talkers.h"

#include <string.h>

#include "base/util.h"

static int compare_ports(const void *a, const void *b)
{
	return (int)((const struct talker_port *)b)->votes -
	       (int)((const struct talker_port *)a)->votes;
}

static int compare_talkers(const void *left, const void *right)
{
	const struct top_talker *a = left, *b = right;

	return (a->score < b->score) - (a->score > b->score)
		       ?: address_compare(a->source.address, b->source.address);
}

size_t top_talkers_read(const struct generation *gen, struct top_talker *talkers, size_t room)
{
	const size_t slots = (size_t)TALKER_SETS * TALKER_WAYS;
	struct top_talker *all = must(calloc(slots, sizeof(*all))), *next = all;
	__u64 now_ns = generation_now_ns(gen);

	for (size_t i = 0; i < slots; i++) {
		struct talker it = gen->top_talkers->talkers[i / TALKER_WAYS][i % TALKER_WAYS];
		struct slot_hash slot_id =
			source_hash(&gen->manifest->secret, it.address, it.ipv6, TALKER_SETS);

		if (slot_id.tag != it.tag || !talker_score(&it, now_ns))
			continue;
		*next = (struct top_talker){
			.source = prefix_of((struct address){ it.address }, it.ipv6,
					    it.ipv6 ? DEFAULT_IPV6_PREFIX : DEFAULT_IPV4_PREFIX),
			.score = talker_score(&it, now_ns),
			.since_ns = it.since_ns,
			.passed = it.passed,
			.refused = it.refused,
			.bytes = it.bytes,
		};
		memcpy(next->ports, it.ports, sizeof(it.ports));
		qsort(next++->ports, TALKER_PORTS, sizeof(*it.ports), compare_ports);
	}
	qsort(all, next - all, sizeof(*all), compare_talkers);
	room = MIN(room, (size_t)(next - all));
	memcpy(talkers, all, room * sizeof(*all));
	free(all);
	return room;
}

__u64 refusals_taken(const struct generation *gen)
{
	return __atomic_load_n(&gen->top_talkers->refusal_count, __ATOMIC_ACQUIRE);
}

size_t refusals_read(const struct generation *gen, __u64 *next,
		     struct pkt_event refusals[REFUSAL_RING], __u64 *dropped)
{
	__u64 end = refusals_taken(gen), count = MIN(end - *next, REFUSAL_RING);

	/* The program takes a number first, and fills its place a few nanoseconds later. */
	if (count)
		usleep(100);
	for (__u64 i = 0; i < count; i++)
		refusals[i] = gen->top_talkers->refusals[(end - count + i) % REFUSAL_RING];
	*dropped += end - *next - count;
	*next = end;
	return count;
}
