/*
 * Judges a log's lines by the rules: a token bucket for each rule and source, in fixed memory.
 *
 * These are not the program's buckets, which run on one clock that only goes forward. A log's lines
 * come in bunches and out of order, so on that clock a polite client would look fast, and be
 * banned. Here each line is charged at its own time.
 */
#include "requests/rule_engine.h"

#include <sodium.h>
#include <string.h>

#include "base/util.h"

#define WAYS 8
#define REMEMBERED 16384
/* Apache's Timeout: the longest that a line is expected to lag behind its time. */
#define LATE_NS (300 * NS_PER_S)

struct rule_slot {
	__u64 source;
	__u64 full_ns;	    /* when its bucket is full again; if caught, when it is judged again */
	__u64 trail;	    /* the last of its requests since the bucket was full, or 0 */
	__u64 late_full_ns; /* of a second bucket, for lines that come out of order */
	__u32 latest_s, late_since_s;
	bool used, ipv6, caught;
	bool confirmed; /* the daemon did not spare it */
};

/*
 * Most of a source's requests come before it is caught, so the latest of all sources are kept, each
 * linked to the one before it.
 */
struct past_request {
	__u64 previous;
	__u32 length;
	char path[HITS_TEXT_BYTES];
};

struct rule_engine {
	const struct watch_section *watch;
	offender_taker *take;
	void *context;
	unsigned char key[crypto_shorthash_KEYBYTES];
	__u64 latest_request;
	struct past_request requests[REMEMBERED];
	struct tally paths; /* that the sources that were caught asked for */
	struct rule_slot tables[][RULE_SLOTS];
};

struct rule_engine *rule_engine_new(const struct watch_section *watch, offender_taker *take,
				    void *context)
{
	struct rule_engine *rule_engine = must(
		calloc(1, sizeof(*rule_engine) + watch->rule_count * sizeof(*rule_engine->tables)));

	rule_engine->watch = watch;
	rule_engine->take = take;
	rule_engine->context = context;
	crypto_shorthash_keygen(rule_engine->key);
	return rule_engine;
}

__u32 rules_that_fit(const struct watch_section *watch, const struct access *access)
{
	__u32 rules = 0;

	for (int i = 0; access->client.length && i < watch->rule_count; i++) {
		const struct line_match *match = &watch->rules[i].match;

		if (!(rule_needs(&watch->rules[i]) & ~access->logged) &&
		    rule_takes_status(&watch->rules[i], access->status))
			rules |= request_fits(&match->request, &access->text) << i;
	}
	return rules;
}

static bool holds(const struct rule_slot *slot, const struct offender *source)
{
	return slot->used && slot->source == source->source && slot->ipv6 == source->ipv6;
}

/* Its own slot, or else the one with the least debt, so that light sources evict no heavy one. */
static struct rule_slot *find_slot(struct rule_engine *rule_engine, const struct offender *source)
{
	struct rule_slot *set, *least;
	__u64 hash;

	crypto_shorthash((unsigned char *)&hash, (const unsigned char *)source, sizeof(*source),
			 rule_engine->key);
	least = set = rule_engine->tables[source->rule] + hash % (RULE_SLOTS / WAYS) * WAYS;
	for (struct rule_slot *slot = set; slot < set + WAYS; slot++) {
		if (holds(slot, source))
			return slot;
		if (MAX(slot->full_ns, slot->late_full_ns) <
		    MAX(least->full_ns, least->late_full_ns))
			least = slot;
	}
	return least;
}

/*
 * Apache stamps a slow request with its start, and processes that buffer their lines interleave
 * them. Whatever their order, a polite client's lines fit in its burst and in what it earned
 * between the earliest and the latest. This bucket holds just that, so it may save up for longer.
 */
static bool admit_late(const struct rule *rule, struct rule_slot *slot, __u32 time_s)
{
	__u64 interval_ns = rule_interval_ns(rule), time_ns = time_s * NS_PER_S;

	if (slot->late_full_ns + LATE_NS <= time_ns || !slot->late_full_ns) {
		slot->late_since_s = time_s;
		slot->late_full_ns = time_ns;
	} else if (time_s < slot->late_since_s) {
		slot->late_full_ns -= (slot->late_since_s - time_s) * NS_PER_S;
		slot->late_since_s = time_s;
	}
	slot->late_full_ns += interval_ns;
	return slot->late_full_ns <= (slot->latest_s + 1ULL) * NS_PER_S + rule->burst * interval_ns;
}

/*
 * A line gives only its second, and may be read much later. It is admitted if the bucket had a
 * token at any moment of that second that has come, and charged at the first such moment. So no
 * client that kept to the rule is caught, however late or bunched its lines are read.
 */
static bool admit(const struct rule *rule, struct rule_slot *slot, __u32 time_s, __u64 now_ns)
{
	__u64 interval_ns = rule_interval_ns(rule), from_ns = time_s * NS_PER_S, until_ns;

	if (!rule->burst)
		return false;
	if (time_s + 1 < slot->latest_s)
		return admit_late(rule, slot, time_s);
	slot->latest_s = MAX(slot->latest_s, time_s);
	until_ns = MIN((slot->latest_s + 1ULL) * NS_PER_S, now_ns);
	if (slot->full_ns > until_ns + (rule->burst - 1) * interval_ns)
		return false;
	slot->full_ns = MAX(slot->full_ns, from_ns) + interval_ns;
	return true;
}

static void remember(struct rule_engine *rule_engine, struct rule_slot *slot, struct slice path)
{
	struct past_request *request =
		&rule_engine->requests[++rule_engine->latest_request % REMEMBERED];

	request->previous = slot->trail;
	request->length = MIN(path.length, HITS_TEXT_BYTES);
	memcpy(request->path, path.text, request->length);
	slot->trail = rule_engine->latest_request;
}

static void charge(struct rule_engine *rule_engine, int index, const struct access *access,
		   __u64 now_ns)
{
	struct slice path = access->text.path;
	const struct prefix *client = &access->client;
	const struct offender source = { client->address.high, client->ipv6, .rule = index };
	const struct rule *rule = &rule_engine->watch->rules[index];
	__u32 now_s = now_ns / NS_PER_S, time_s = MIN(access->time_ns / NS_PER_S, now_s);
	struct rule_slot *slot = find_slot(rule_engine, &source);
	bool clock_went_back = slot->latest_s > now_s;

	if (!holds(slot, &source) || clock_went_back || (slot->caught && slot->full_ns <= now_ns))
		*slot = (struct rule_slot){ source.source, .latest_s = time_s, .used = true,
					    .ipv6 = source.ipv6 };
	if (!slot->caught && slot->full_ns <= time_s * NS_PER_S)
		slot->trail = 0;
	if (slot->confirmed) {
		tally_count(&rule_engine->paths, path, false);
		return;
	}
	remember(rule_engine, slot, path);
	if (slot->caught || admit(rule, slot, time_s, now_ns))
		return;
	slot->caught = true;
	slot->full_ns = now_ns + MIN(rule->for_ms * NS_PER_MS, QUIET_NS);
	rule_engine->take(rule_engine->context, &source);
}

void rule_engine_line(struct rule_engine *rule_engine, __u32 rules, const struct access *access,
		      __u64 now_ns)
{
	for (; rules; rules &= rules - 1)
		charge(rule_engine, __builtin_ctz(rules), access, now_ns);
}

void rule_engine_confirm(struct rule_engine *rule_engine, const struct offender *offender)
{
	struct rule_slot *slot = find_slot(rule_engine, offender);

	if (!holds(slot, offender) || !slot->caught || slot->confirmed)
		return;
	slot->confirmed = true;
	for (__u64 at = slot->trail; at && rule_engine->latest_request - at < REMEMBERED;) {
		const struct past_request *request = &rule_engine->requests[at % REMEMBERED];

		tally_count(&rule_engine->paths, (struct slice){ request->path, request->length },
			    false);
		at = request->previous;
	}
}

int rule_engine_report(struct rule_engine *rule_engine, struct hits paths[REPORTED_PATHS])
{
	int count = tally_top(&rule_engine->paths, paths, REPORTED_PATHS);

	rule_engine->paths = (struct tally){};
	return count;
}
