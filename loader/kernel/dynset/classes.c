/* The index's classes and filter: what must be in place before an entry can be found. */
#include <errno.h>
#include <stddef.h>
#include <string.h>

#include "base/util.h"
#include "kernel/dynset/internal.h"
#include "policy/dns_groups.h"

/* An entry that would set more of the filter's bits than 2^this turns the filter off instead. */
#define MAX_FILTER_SPREAD 16
/* An earned class never becomes the operator's, so userspace may make only so many. */
#define MAX_UNCLAIMED_CLASSES (MAX_DYNSET_CLASSES / 4)

/* A member of @group, or with "" a ban of what @match covers. @limit is "" for the operator's. */
static struct dynset_scope scope_of(bool ipv6, __u8 length, const struct match *match,
				    const char *group, const char *limit)
{
	struct dynset_scope scope = {
		.mask = address_mask(length), .any_protocol = true, .ipv6 = ipv6, .length = length
	};

	if (*group) {
		scope.group_tag = group_tag(group);
	} else {
		scope.any_protocol = !match_protocols(match, scope.protocols);
		scope.port_count = match->ports.count;
		memcpy(scope.ports, match->ports.ranges, match->ports.count * sizeof(*scope.ports));
	}
	memcpy(scope.limit, limit, strnlen(limit, NAME_SIZE - 1));
	return scope;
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

static bool is_used_by(const struct generation *gen, size_t class_id)
{
	for (int i = 0; gen && i < gen->policy->limit_count; i++)
		if (gen->policy->limits[i].penalty.after &&
		    memchr(gen->settings->classes[i], (int)class_id, 2))
			return true;
	return false;
}

/*
 * Only a new generation, which knows all the programs that may yet run, reuses a penalty's class.
 * What entries a reused class still has are expired, so their new meaning harms nothing.
 */
static bool is_free(const struct generation *gen, const struct load_opts *opts, size_t index)
{
	const struct dynset_class *cls = &gen->dynset_index->classes[index];

	if (cls->until_ns + NS_PER_S > generation_now_ns(gen) || cls->until_ns == FOREVER)
		return false;
	return !dynset_class_is_claimed(cls) ||
	       (opts && !is_used_by(gen, index) && !is_used_by(opts->running, index) &&
		!is_used_by(opts->fallback, index));
}

/* Where a new class can go, or MAX_DYNSET_CLASSES. */
static size_t find_room(const struct generation *gen, const struct load_opts *opts, bool earned)
{
	const struct dynset_class *classes = gen->dynset_index->classes;
	size_t count = gen->dynset_index->nr_classes, unclaimed = 0, spare = count;

	/* An earned entry has a place in a queue, and a manual one has none: they never mix. */
	for (size_t i = 0; i < count; i++) {
		if (!!classes[i].scope.limit[0] == earned && is_free(gen, opts, i))
			return i;
		/* The last resort: one of the operator's that a sweep has left with no entries. */
		if (spare == MAX_DYNSET_CLASSES && !classes[i].scope.limit[0] &&
		    !classes[i].until_ns)
			spare = i;
		unclaimed += classes[i].scope.unclaimed;
	}
	return earned && !opts && unclaimed >= MAX_UNCLAIMED_CLASSES ? MAX_DYNSET_CLASSES : spare;
}

static int class_get(const struct generation *gen, const struct load_opts *opts,
		     const struct dynset_scope *scope, struct error *err)
{
	struct dynset_index *dynset_index = gen->dynset_index;
	size_t index;

	for (index = 0; index < dynset_index->nr_classes; index++) {
		struct dynset_scope *known = &dynset_index->classes[index].scope;

		if (!memcmp(known, scope, offsetof(struct dynset_scope, unclaimed))) {
			known->unclaimed &= !opts;
			return (int)index;
		}
	}
	index = find_room(gen, opts, scope->limit[0]);
	if (index == MAX_DYNSET_CLASSES)
		return error_set(err, -ENOSPC,
				 "bans and live members already use %d combinations of prefix "
				 "length, ports and group; put long lists in a group's files",
				 MAX_DYNSET_CLASSES);
	dynset_index->classes[index].scope = *scope;
	dynset_index->classes[index].scope.unclaimed = scope->limit[0] && !opts;
	raise_to(&dynset_index->nr_classes, index + 1);
	return (int)index;
}

static struct dynset_scope scope_of_penalty(const struct policy *policy, const struct limit *limit,
					    bool ipv6)
{
	int group = limit->penalty.group;
	struct match match = limit->classes[0].match;

	match.ports = *limit_ports(policy, limit);
	return scope_of(ipv6, limit->prefix_length[ipv6], &match,
			group < 0 ? "" : policy->groups[group].name, limit->name);
}

int dynset_classes_for_penalties(const struct generation *gen, const struct load_opts *opts,
				 struct error *err)
{
	for (int i = 0; i < gen->policy->limit_count; i++) {
		const struct limit *limit = &gen->policy->limits[i];

		for (int ipv6 = 0; limit->penalty.after && ipv6 < 2; ipv6++) {
			struct dynset_scope scope = scope_of_penalty(gen->policy, limit, ipv6);
			int index = class_get(gen, opts, &scope, err);

			if (index < 0)
				return index;
			gen->settings->classes[i][ipv6] = index;
		}
	}
	return 0;
}

void dynset_announce(const struct generation *gen, const struct dynset_key *key, __u64 until_ns)
{
	struct dynset_index *dynset_index = gen->dynset_index;
	struct dynset_class *cls = &dynset_index->classes[key->class_id];
	bool ipv6 = cls->scope.ipv6;
	int spread = MAX(0, (int)filter_prefix(ipv6) - cls->scope.length);

	raise_to(&cls->until_ns, until_ns);
	raise_to(&dynset_index->until_ns, until_ns);
	if (spread > MAX_FILTER_SPREAD) {
		raise_to(&dynset_index->unfiltered_until_ns, until_ns);
		return;
	}
	for (__u64 i = 0; i < 1ULL << spread; i++) {
		__u64 bit = filter_bit(key->address.high + (i << (64 - filter_prefix(ipv6))), ipv6);

		__atomic_fetch_or(&dynset_index->filter[bit / 64], 1ULL << bit % 64,
				  __ATOMIC_SEQ_CST);
	}
}

struct class_entries *class_entries_read(const struct generation *gen)
{
	struct class_entries *classes = must(calloc(1, sizeof(*classes)));
	const struct policy *policy = gen->policy;

	for (__u64 i = 0; i < MIN(gen->dynset_index->nr_classes, MAX_DYNSET_CLASSES); i++) {
		const struct dynset_scope *scope = &gen->dynset_index->classes[i].scope;
		struct dynset_entry *entry = &classes->entries[i];

		entry->prefix = (struct prefix){ .length = scope->length, .ipv6 = scope->ipv6 };
		memcpy(entry->limit, scope->limit, NAME_SIZE - 1);
		if (!scope->any_protocol)
			memcpy(entry->protocols, scope->protocols, sizeof(entry->protocols));
		memcpy(entry->ports.ranges, scope->ports, sizeof(scope->ports));
		entry->ports.count = MIN(scope->port_count, MAX_PORT_RANGES);
		for (int group = 0; scope->group_tag && group < policy->group_count; group++)
			if (group_tag(policy->groups[group].name) == scope->group_tag)
				memcpy(entry->group, policy->groups[group].name, NAME_SIZE);
		classes->orphaned[i] = scope->group_tag &&
				       !policy_group_of_member(policy, entry->group, entry->limit);
	}
	return classes;
}

int dynset_class_for(const struct generation *gen, const struct dynset_entry *entry,
		     struct error *err)
{
	const struct prefix *prefix = &entry->prefix;
	struct match match = { .ports = entry->ports };
	struct dynset_scope scope;
	int index;

	memcpy(match.protocols, entry->protocols, sizeof(match.protocols));
	scope = scope_of(prefix->ipv6, prefix->length, &match, entry->group, entry->limit);
	index = class_get(gen, NULL, &scope, err);
	if (index >= 0)
		raise_to(&gen->dynset_index->classes[index].until_ns, entry->until_ns);
	return index;
}

__u64 dynset_penalty_until_ns(const struct generation *gen, int limit, bool ipv6)
{
	return gen->dynset_index->classes[gen->settings->classes[limit][ipv6]].until_ns;
}
