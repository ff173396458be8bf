#include "service/logwatch/rule_engine.h"

#include <sodium.h>
#include <string.h>

#include "accesslog/access_text.h"
#include "base/util.h"
#include "service/logwatch/tail.h"
#include "service/logwatch/top_paths.h"

#define WAYS 8

struct rule_slot {
	__u64 source;
	__u64 full_ns; /* when its bucket is full again; if caught, when its quiet ends */
	__u64 trail;   /* of its requests since the bucket was last full */
	__u32 latest_s;
	bool used, ipv6, caught, confirmed;
};

struct rule_engine {
	const struct watch_section *watch;
	offender_taker *take;
	void *context;
	unsigned char key[crypto_shorthash_KEYBYTES];
	struct rule_slot *tables[MAX_RULES];
	struct paths *paths;
	char path[TAIL_MAX_LINE], agent[TAIL_MAX_LINE];
};

/* Its path and agent are decoded when a rule first needs them. */
struct line {
	const struct access *access;
	struct slice path, agent;
};

struct rule_engine *rule_engine_new(const struct watch_section *watch, offender_taker *take,
				    void *context)
{
	struct rule_engine *rule_engine = must(calloc(1, sizeof(*rule_engine)));

	rule_engine->watch = watch;
	rule_engine->take = take;
	rule_engine->context = context;
	rule_engine->paths = paths_new();
	crypto_shorthash_keygen(rule_engine->key);
	for (int i = 0; i < watch->rule_count; i++)
		rule_engine->tables[i] = must(calloc(RULE_SLOTS, sizeof(struct rule_slot)));
	return rule_engine;
}

void rule_engine_free(struct rule_engine *rule_engine)
{
	for (int i = 0; i < MAX_RULES; i++)
		free(rule_engine->tables[i]);
	free(rule_engine->paths);
	free(rule_engine);
}

static struct slice path_of(struct rule_engine *rule_engine, struct line *line)
{
	if (!line->path.text)
		line->path = access_path(line->access, rule_engine->path);
	return line->path;
}

static struct slice agent_of(struct rule_engine *rule_engine, struct line *line)
{
	if (!line->agent.text)
		line->agent = access_agent(line->access, rule_engine->agent);
	return line->agent;
}

static bool matches(struct rule_engine *rule_engine, const struct line_match *match,
		    struct line *line)
{
	const struct access *access = line->access;
	struct request_text text = { .cookies = access->cookie };

	if (match->by_status && (access->status > MAX_STATUS || !match->statuses[access->status]))
		return false;
	if (match->request.missing_cookie[0] && !access->logs_cookies)
		return false;
	if (match->request.paths.text[0])
		text.path = path_of(rule_engine, line);
	if (match->request.agents.text[0])
		text.agent = agent_of(rule_engine, line);
	return request_fits(&match->request, &text);
}

static bool holds(const struct rule_slot *slot, const struct offender *source)
{
	return slot->used && slot->source == source->source && slot->ipv6 == source->ipv6;
}

/* Its own slot, or else the one with the least debt: a crowd only replaces itself. */
static struct rule_slot *find_slot(const struct rule_engine *rule_engine,
				   const struct offender *source)
{
	struct rule_slot *set, *least;
	__u64 hash;

	crypto_shorthash((unsigned char *)&hash, (const unsigned char *)source, sizeof(*source),
			 rule_engine->key);
	least = set = rule_engine->tables[source->rule] + hash % (RULE_SLOTS / WAYS) * WAYS;
	for (struct rule_slot *slot = set; slot < set + WAYS; slot++) {
		if (holds(slot, source))
			return slot;
		if (slot->full_ns < least->full_ns)
			least = slot;
	}
	return least;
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
	/* Processes that buffer their lines interleave them. The bucket of that time is gone. */
	if (time_s + 1 < slot->latest_s)
		return true;
	slot->latest_s = MAX(slot->latest_s, time_s);
	until_ns = MIN((slot->latest_s + 1ULL) * NS_PER_S, now_ns);
	if (slot->full_ns > until_ns + (rule->burst - 1) * interval_ns)
		return false;
	slot->full_ns = MAX(slot->full_ns, from_ns) + interval_ns;
	return true;
}

static void charge(struct rule_engine *rule_engine, int index, struct line *line, __u64 now_ns)
{
	const struct prefix *client = &line->access->client;
	const struct offender source = { client->address.high, client->ipv6, .rule = index };
	const struct rule *rule = &rule_engine->watch->rules[index];
	__u32 now_s = now_ns / NS_PER_S, time_s = MIN(line->access->time_s, now_s);
	struct rule_slot *slot = find_slot(rule_engine, &source);
	bool clock_went_back = slot->latest_s > now_s;

	if (!holds(slot, &source) || clock_went_back ||
	    slot->full_ns <= (slot->caught ? now_ns : time_s * NS_PER_S))
		*slot = (struct rule_slot){ source.source, .latest_s = time_s, .used = true,
					    .ipv6 = source.ipv6 };
	if (slot->confirmed) {
		paths_count(rule_engine->paths, path_of(rule_engine, line));
		return;
	}
	slot->trail = paths_remember(rule_engine->paths, slot->trail, path_of(rule_engine, line));
	if (slot->caught || admit(rule, slot, time_s, now_ns))
		return;
	slot->caught = true;
	slot->full_ns = now_ns + MIN(rule->for_ms * NS_PER_MS, QUIET_NS);
	rule_engine->take(rule_engine->context, &source);
}

void rule_engine_line(struct rule_engine *rule_engine, const struct access *access, __u64 now_ns)
{
	struct line line = { access };

	for (int i = 0; access->client.length && i < rule_engine->watch->rule_count; i++)
		if (matches(rule_engine, &rule_engine->watch->rules[i].match, &line))
			charge(rule_engine, i, &line, now_ns);
}

void rule_engine_confirm(struct rule_engine *rule_engine, const struct offender *offender)
{
	struct rule_slot *slot = find_slot(rule_engine, offender);

	if (!holds(slot, offender) || !slot->caught || slot->confirmed)
		return;
	slot->confirmed = true;
	paths_count_trail(rule_engine->paths, slot->trail);
}

int rule_engine_report(struct rule_engine *rule_engine, struct hits paths[REPORTED_PATHS])
{
	return paths_take_top(rule_engine->paths, paths);
}
