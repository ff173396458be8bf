#include "flood/describe.h"

#include <string.h>

#include "base/util.h"
#include "flood/signature.h"
#include "kernel/flood/live_limits.h"
#include "policy/protocol.h"

static void say_ranges(FILE *out, const char *lead, const struct ports *ports)
{
	for (int i = 0; i < ports->count; i++)
		fprintf(out, "%s%s", i ? " or " : lead, port_range_format(ports->ranges[i]).text);
}

static void say_end(FILE *out, const char *lead, const struct prefixes *prefixes,
		    const struct ports *ports)
{
	fprintf(out, "%s%s", lead, prefixes->count ? "" : "many addresses");
	for (int i = 0; i < prefixes->count; i++)
		fprintf(out, "%s%s", i ? " or " : "", prefix_format(&prefixes->items[i]).text);
	say_ranges(out, " port ", ports);
}

void signature_describe(const struct signature *signature, char *text, size_t size)
{
	const struct clause *protocol = &signature->clauses[PKT_PROTOCOL];
	FILE *out = must(fmemopen(text, size - 1, "w"));
	struct match match = {};

	signature_to_match(signature, &match);
	if (protocol->count && !protocol_name(protocol->spans->first))
		fputs("protocol ", out);
	fputs(protocol->count ? protocol_format(protocol->spans->first).text : "IP", out);
	for (int bit = 0; bit < 8; bit++)
		if (match.tcp_flags.set >> bit & 1)
			fprintf(out, "%c%s", match.tcp_flags.set % (1 << bit) ? '+' : ' ',
				tcp_flag_names[bit]);
	fputs(match.fragment == CONDITION_TRUE ? " fragments" : " packets", out);
	say_end(out, " to ", &match.destinations, &match.ports);
	say_end(out, " from ", &match.sources, &match.source_ports);
	say_ranges(out, ", length ", &match.lengths);
	say_ranges(out, ", TTL ", &match.ttls);
	for (int i = 0; i < match.payload.length; i++)
		fprintf(out, "%s%02x", i ? "" : ", payload ", match.payload.bytes[i]);
	if (match.payload.offset)
		fprintf(out, " at offset %u", match.payload.offset);
	fclose(out);
	text[size - 1] = '\0';
}

struct wording {
	const char *name, *text;
};

static struct wording reason_wording(const struct live_limit *limit)
{
	static const struct wording of_evidence[] = {
		[EVIDENCE_CLOSED] = { "closed", "nothing listens there" },
		[EVIDENCE_REJECTED] = { "closed",
					"nothing listens there: the hosts behind this one say so" },
		[EVIDENCE_UNASKED] = { "unasked", "it answers nothing that this side asked" },
		[EVIDENCE_VERIFIABLE] = { "unproven", "it is asked to prove its source" },
		[EVIDENCE_UNREPEATED] = { "unproven", "a new client is asked to prove its source, "
						      "by sending again" },
		[EVIDENCE_IGNORED] = { "ignored", "the service answers its clients, and keeps "
						  "ignoring these senders" },
	};
	static const struct wording of_harm[HARM_COUNT] = {
		[HARM_SOCKET] = { "harm", "measured harm: the service's socket drops packets" },
		[HARM_CARD] = { "harm", "measured harm: the card drops packets" },
		[HARM_CORE] = { "harm", "measured harm: a receive core is saturated" },
		[HARM_CONNTRACK] = { "harm", "measured harm: the conntrack table is full" },
	};

	if (limit->manual)
		return (struct wording){ "manual", "an operator has set it" };
	if (limit->evidence == EVIDENCE_HARM)
		return of_harm[limit->harm % HARM_COUNT];
	return limit->evidence < ARRAY_SIZE(of_evidence) ? of_evidence[limit->evidence]
							 : (struct wording){};
}

const char *limit_reason(const struct live_limit *limit)
{
	return reason_wording(limit).name;
}

const char *limit_reason_text(const struct live_limit *limit)
{
	return reason_wording(limit).text;
}

char *finding_policy_text(const struct finding *finding)
{
	struct policy *policy = policy_new();
	char *text;

	for (const struct attack *it = finding->attacks; it < finding->attacks + finding->count;
	     it++) {
		struct limit *limit = &policy->limits[policy->limit_count++];

		limit_init(limit);
		snprintf(limit->name, sizeof(limit->name), "flood-%d", policy->limit_count);
		signature_to_match(&it->limit.signature, &limit->classes->match);
		limit->classes->match.established =
			it->spares_flows ? CONDITION_FALSE : CONDITION_ANY;
		if (it->limit.evidence == EVIDENCE_CLOSED)
			limit->classes->match.listening = CONDITION_FALSE;
		limit->classes->rate = (struct rate){ it->limit.per_s, 1000 };
		limit->per = PER_ALL;
		limit->action =
			signature_is_verifiable(&it->limit.signature) ? ACTION_VERIFY : ACTION_DROP;
	}
	text = policy_format(policy);
	policy_free(policy);
	return text;
}

static __u64 above(__u64 value, __u64 floor)
{
	return value - MIN(value, floor);
}

json_t *live_limit_json(const struct generation *gen, const struct totals *totals, int index)
{
	struct live_limit it;

	if (!live_limit_read(gen, index, &it))
		return NULL;
	return json_pack("{ss ss ss? ss? si sb ss sb sb sI sI sI}", "name",
			 limit_name(gen, FIRST_LIVE_LIMIT + index), "description", it.text,
			 "reason", limit_reason(&it), "evidence", limit_reason_text(&it), "rate",
			 it.per_s, "per_sender", it.per_sender, "action",
			 it.verifies ? "verify" : "drop", "observe",
			 it.observes || gen->policy->observe, "manual", it.manual,
			 "flood_per_second", it.flood_per_s, "refused",
			 above(totals->live_limits[index].packets, it.refused_before),
			 "expires_in_ms", above(it.until_ns, generation_now_ns(gen)) / NS_PER_MS);
}

bool live_limit_line(const struct generation *gen, const struct totals *totals, int index,
		     char line[LIVE_LINE_BYTES])
{
	struct live_limit it;

	return live_limit_read(gen, index, &it) &&
	       snprintf(line, LIVE_LINE_BYTES,
			"%s: %s: %s beyond %u/s%s (%s); %llu %s, %llu s left",
			limit_name(gen, FIRST_LIVE_LIMIT + index), it.text,
			it.verifies ? "verify" : "drop", it.per_s,
			it.per_sender ? " from each sender" : "", limit_reason_text(&it) ?: "",
			above(totals->live_limits[index].packets, it.refused_before),
			it.observes || gen->policy->observe ? "observed" : "refused",
			above(it.until_ns, generation_now_ns(gen)) / NS_PER_S);
}

json_t *live_limits_json(const struct generation *gen, const struct totals *totals)
{
	json_t *list = json_array();

	for (int i = 0; i < MAX_LIVE_LIMITS; i++)
		json_array_append_new(list, live_limit_json(gen, totals, i));
	return list;
}
