#include "kernel/rosters.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>

#include "base/util.h"

/* A mark that would set more of the filter's bits than 2^this turns the filter off instead. */
#define MAX_FILTER_SPREAD 16
/* An earned roster never becomes the operator's, so userspace may make only so many. */
#define MAX_UNCLAIMED_ROSTERS (MAX_ROSTERS / 4)

struct roster_meaning roster_of_ban(bool ipv6, __u8 length, const struct match *match)
{
	struct roster_meaning meaning = {
		.mask = address_mask(length), .any_protocol = true, .ipv6 = ipv6, .length = length
	};

	if (match) {
		meaning.any_protocol = !match_protocols(match, meaning.protocols);
		meaning.port_count = match->ports.count;
		memcpy(meaning.ports, match->ports.ranges,
		       match->ports.count * sizeof(*meaning.ports));
	}
	return meaning;
}

struct roster_meaning roster_of_group(bool ipv6, __u8 length, const char *group)
{
	struct roster_meaning meaning = roster_of_ban(ipv6, length, NULL);

	meaning.group_tag = group_tag(group);
	return meaning;
}

/* The program raises these too. */
static void raise_to(__u64 *until_ns, __u64 at_least_ns)
{
	__u64 old = *until_ns;

	while (old < at_least_ns &&
	       !__atomic_compare_exchange_n(until_ns, &old, at_least_ns, false, __ATOMIC_SEQ_CST,
					    __ATOMIC_SEQ_CST))
		continue;
}

static bool is_used_by(const struct generation *gen, size_t roster)
{
	for (int i = 0; gen && i < gen->policy->limit_count; i++)
		if (gen->policy->limits[i].penalty.after &&
		    memchr(gen->settings->rosters[i], (int)roster, 2))
			return true;
	return false;
}

/*
 * Only a new generation, which knows all the programs that may yet run, reuses a penalty's roster.
 * What marks a reused roster still has are expired, so their new meaning harms nothing.
 */
static bool is_free(const struct generation *gen, const struct blueprint *blueprint, size_t index)
{
	const struct roster *roster = &gen->overlay->rosters[index];

	if (roster->until_ns + NS_PER_S > generation_now_ns(gen) || roster->until_ns == FOREVER)
		return false;
	return !roster_is_claimed(roster) ||
	       (blueprint && !is_used_by(gen, index) && !is_used_by(blueprint->running, index) &&
		!is_used_by(blueprint->fallback, index));
}

/* Where a new roster can go, or MAX_ROSTERS. */
static size_t find_room(const struct generation *gen, const struct blueprint *blueprint,
			bool earned)
{
	const struct roster *rosters = gen->overlay->rosters;
	size_t count = gen->overlay->roster_count, unclaimed = 0, spare = count;

	/* An earned mark has a place in a queue, and a manual one has none: they never mix. */
	for (size_t i = 0; i < count; i++) {
		if (!!rosters[i].meaning.limit[0] == earned && is_free(gen, blueprint, i))
			return i;
		/* The last resort: one of the operator's that a sweep has left with no marks. */
		if (spare == MAX_ROSTERS && !rosters[i].meaning.limit[0] && !rosters[i].until_ns)
			spare = i;
		unclaimed += rosters[i].meaning.unclaimed;
	}
	return earned && !blueprint && unclaimed >= MAX_UNCLAIMED_ROSTERS ? MAX_ROSTERS : spare;
}

static int enrol(const struct generation *gen, const struct blueprint *blueprint,
		 const struct roster_meaning *meaning, struct error *err)
{
	struct overlay *overlay = gen->overlay;
	size_t index;

	for (index = 0; index < overlay->roster_count; index++) {
		struct roster_meaning *known = &overlay->rosters[index].meaning;

		if (!memcmp(known, meaning, offsetof(struct roster_meaning, unclaimed))) {
			known->unclaimed &= !blueprint;
			return (int)index;
		}
	}
	index = find_room(gen, blueprint, meaning->limit[0]);
	if (index == MAX_ROSTERS)
		return error_set(err, -ENOSPC,
				 "bans and live members already use %d combinations of prefix "
				 "length, ports and group; put long lists in a group's files",
				 MAX_ROSTERS);
	overlay->rosters[index].meaning = *meaning;
	overlay->rosters[index].meaning.unclaimed = meaning->limit[0] && !blueprint;
	raise_to(&overlay->roster_count, index + 1);
	return (int)index;
}

int roster_enrol(const struct generation *gen, const struct roster_meaning *meaning, __u64 until_ns,
		 struct error *err)
{
	int index = enrol(gen, NULL, meaning, err);

	if (index >= 0)
		raise_to(&gen->overlay->rosters[index].until_ns, until_ns);
	return index;
}

static struct roster_meaning roster_of_penalty(const struct policy *policy,
					       const struct limit *limit, bool ipv6)
{
	__u8 length = limit->prefix_length[ipv6];
	int join = limit->penalty.join;
	struct roster_meaning meaning =
		join < 0 ? roster_of_ban(ipv6, length, &limit->rows[0].match)
			 : roster_of_group(ipv6, length, policy->groups[join].name);

	memcpy(meaning.limit, limit->name, sizeof(meaning.limit));
	return meaning;
}

int rosters_enrol_penalties(const struct generation *gen, const struct blueprint *blueprint,
			    struct error *err)
{
	for (int i = 0; i < gen->policy->limit_count; i++) {
		const struct limit *limit = &gen->policy->limits[i];

		for (int ipv6 = 0; limit->penalty.after && ipv6 < 2; ipv6++) {
			struct roster_meaning meaning = roster_of_penalty(gen->policy, limit, ipv6);
			int index = enrol(gen, blueprint, &meaning, err);

			if (index < 0)
				return index;
			gen->settings->rosters[i][ipv6] = index;
		}
	}
	return 0;
}

void roster_announce(const struct generation *gen, const struct mark_key *key, __u64 until_ns)
{
	struct overlay *overlay = gen->overlay;
	struct roster *roster = &overlay->rosters[key->roster];
	bool ipv6 = roster->meaning.ipv6;
	int spread = MAX(0, (int)filter_prefix(ipv6) - roster->meaning.length);

	raise_to(&roster->until_ns, until_ns);
	raise_to(&overlay->until_ns, until_ns);
	if (spread > MAX_FILTER_SPREAD) {
		raise_to(&overlay->unfiltered_until_ns, until_ns);
		return;
	}
	for (__u64 i = 0; i < 1ULL << spread; i++) {
		__u64 bit = filter_bit(key->address.high + (i << (64 - filter_prefix(ipv6))), ipv6);

		__atomic_fetch_or(&overlay->filter[bit / 64], 1ULL << bit % 64, __ATOMIC_SEQ_CST);
	}
}
