/* The daemon's half: it makes members of the clients that its worker has verified. */
#include "service/resolver/resolver.h"

#include <errno.h>

#include "base/util.h"
#include "kernel/state/top_talkers.h"
#include "service/metrics/exposition.h"
#include "service/resolver/internal.h"
#include "service/services.h"
#include "service/worker.h"

#define TICK_MS 100
#define TICKS_PER_S (1000 / TICK_MS)
/* A member is looked up again each hour that it is seen. This outlasts a resolver's outage. */
#define TERM_NS (24ULL * 3600 * NS_PER_S)
/* A few clients have reverse zones that never answer. So many in a row are no accident. */
#define FAILURES_OF_DEAD_RESOLVER 10
#define OFFERED_TALKERS 32
#define TALKER_PACKETS 5

struct resolver {
	struct daemon *daemon;
	struct worker *worker;
	struct dynset_entries joining; /* they wait for the lock */
	struct verified_hosts verified;
	__u64 version; /* of those */
	bool members_changed;
	__u64 outcomes[LOOKUP_OUTCOMES];
	__u32 failures_in_a_row, ticks;
};

static const char *const outcome_names[LOOKUP_OUTCOMES] = {
	[LOOKUP_VERIFIED] = "verified",
	[LOOKUP_OTHER] = "other",
	[LOOKUP_FORGED] = "forged",
	[LOOKUP_FAILED] = "failed",
};

static const struct group *dns_group_of(const struct resolver *resolver,
					const struct dynset_entry *entry)
{
	const struct group *group = policy_group_of_member(resolver->daemon->inst.gen->policy,
							   entry->group, entry->limit);

	return group && group->domains.text[0] ? group : NULL;
}

static void on_entry(const struct dynset_entry *entry, enum dynset_change change, void *context)
{
	struct resolver *resolver = context;

	if (change != DYNSET_CHANGED && dns_group_of(resolver, entry))
		resolver->members_changed = true;
}

static void list_verified(struct resolver *resolver)
{
	const struct dynset_changes *live = resolver->daemon->feed.watch;
	const struct policy *policy = resolver->daemon->inst.gen->policy;
	struct verified_hosts *verified = &resolver->verified;

	verified->count = 0;
	for (size_t i = 0; i < dynset_changes_count(live) && verified->count < MAX_VERIFIED; i++) {
		struct dynset_entry entry = dynset_changes_at(live, i);
		const struct group *group = dns_group_of(resolver, &entry);

		if (group && entry.prefix.length == (entry.prefix.ipv6 ? 128 : 32))
			verified->items[verified->count++] =
				(struct verified_host){ entry.prefix,
							1ULL << (group - policy->groups) };
	}
	qsort(verified->items, verified->count, sizeof(*verified->items), host_compare);
	resolver->version = time_ns(CLOCK_MONOTONIC);
	resolver->members_changed = false;
}

/* Members share the room that penalties have, and must not fill it. */
static bool has_room(const struct resolver *resolver, const struct prefix *host)
{
	if (resolver->joining.count >= MAX_VERIFIED)
		return false;
	return resolver->verified.count < MAX_VERIFIED ||
	       verified_groups(&resolver->verified, host);
}

static void on_message(void *state, const void *bytes, size_t size)
{
	const struct lookup_result *result = bytes;
	struct resolver *resolver = state;
	const struct generation *gen = resolver->daemon->inst.gen;
	struct dynset_entries *joining = &resolver->joining;
	struct dynset_entry entry = { .until_ns = generation_now_ns(gen) + TERM_NS };

	if (size != sizeof(*result) || result->outcome >= LOOKUP_OUTCOMES)
		return;
	resolver->outcomes[result->outcome]++;
	resolver->failures_in_a_row++;
	if (result->outcome != LOOKUP_FAILED)
		resolver->failures_in_a_row = 0;
	entry.prefix =
		prefix_of(result->host.address, result->host.ipv6, result->host.ipv6 ? 128 : 32);
	for (__u64 rest = result->groups & policy_dns_groups(gen->policy);
	     rest && has_room(resolver, &entry.prefix); rest &= rest - 1) {
		const struct group *group = &gen->policy->groups[__builtin_ctzll(rest)];

		memcpy(entry.group, group->name, sizeof(entry.group));
		group_dns_origin(group, entry.limit);
		joining->items = array_grow(joining->items, joining->count, sizeof(entry));
		joining->items[joining->count++] = entry;
	}
}

static void write_members(struct resolver *resolver)
{
	struct daemon *daemon = resolver->daemon;
	const struct generation *gen = daemon->inst.gen;
	struct error err = {};

	if (!resolver->joining.count || daemon_lock(daemon, &err))
		return;
	if (instance_is_current(&daemon->inst)) {
		if (dynset_add(gen, &resolver->joining, &err) > 0)
			error_set(&err, -ENOSPC, "there is no room for more members");
		resolver->joining.count = 0;
		daemon_complain(daemon, &resolver_service, &err);
	}
	daemon_unlock(daemon);
}

/* For limits at the driver, whose clients may never reach a log. It knows no whole IPv6 address. */
static void offer_talkers(struct resolver *resolver)
{
	struct top_talker talkers[OFFERED_TALKERS];
	size_t count = top_talkers_read(resolver->daemon->inst.gen, talkers, OFFERED_TALKERS);
	struct candidates offered = {};

	for (const struct top_talker *it = talkers; it < talkers + count; it++)
		if (!it->source.ipv6 && it->score && it->passed + it->refused >= TALKER_PACKETS)
			candidates_add(&offered, (struct candidate_host){ it->source });
	if (offered.count)
		worker_send(resolver->worker, &offered, sizeof(offered), -1);
}

static void tick(void *state)
{
	struct resolver *resolver = state;

	write_members(resolver);
	if (resolver->members_changed)
		list_verified(resolver);
	if (++resolver->ticks % TICKS_PER_S == 0)
		offer_talkers(resolver);
}

static bool wanted(const struct daemon *daemon, const struct policy *policy)
{
	return policy_dns_groups(policy);
}

static int start(struct daemon *daemon, void **state, struct error *err)
{
	struct resolver *resolver = *state;
	int ret = daemon_watch_dynset(daemon, err);

	if (ret)
		return ret;
	list_verified(resolver);
	resolver->worker = worker_start(daemon, &resolver_service, resolver, NULL, 0);
	return 0;
}

static void stop(void *state)
{
	struct resolver *resolver = state;

	worker_stop(resolver->worker);
	free(resolver->joining.items);
}

static void diagnose(void *state, struct faults *faults)
{
	const struct resolver *resolver = state;

	if (resolver->failures_in_a_row >= FAILURES_OF_DEAD_RESOLVER)
		faults_add(faults, "dns",
			   "dns: lookups get no answer, so no client can join a group by \"dns\"; "
			   "check the servers in /etc/resolv.conf");
}

static void measure(void *state, struct exposition *out)
{
	const struct resolver *resolver = state;

	expose_family(out, "dns_lookups_total", "Clients that were looked up for groups with dns.");
	for (int i = 0; i < LOOKUP_OUTCOMES; i++)
		expose_count(out, LABELS("outcome", outcome_names[i]), resolver->outcomes[i]);
}

void resolver_hear(struct daemon *daemon, const void *bytes, size_t size)
{
	const struct resolver *resolver = daemon_state(daemon, &resolver_service);

	if (resolver && size == sizeof(struct candidates))
		worker_send(resolver->worker, bytes, size, -1);
}

void resolver_tell(const struct daemon *daemon, struct worker *worker, __u64 *version)
{
	const struct resolver *resolver = daemon_state(daemon, &resolver_service);

	if (resolver && *version != resolver->version &&
	    !worker_send(worker, &resolver->verified, sizeof(resolver->verified), -1))
		*version = resolver->version;
}

const struct service resolver_service = {
	.name = "dns",
	.section = "groups",
	.wanted = wanted,
	.without = "looks clients up, so none joins a group by \"dns\"",
	.size = sizeof(struct resolver),
	.start = start,
	.tick = tick,
	.tick_ms = TICK_MS,
	.on_entry = on_entry,
	.diagnose = diagnose,
	.measure = measure,
	.stop = stop,
	.work = resolver_work,
	.on_message = on_message,
	.dials = true,
};
