#include "flood/traffic.h"

#include <netinet/in.h>
#include <sodium.h>

#include "base/util.h"
#include "flood/signature.h"
#include "maps/config.h"
#include "maps/counters.h"

#define FLOW_NOTES (1 << 17)
#define FLOW_IDLE_S 60
/* Successive segments of a connection are no further apart. Random ones are not, twice running. */
#define SEQ_REACH (1U << 20)

/* One direction of a flow. */
struct flow_note {
	__u32 tag;
	__u32 seen_s;
	__u32 tcp_seq;
	bool opening;
	bool in_step; /* with the one before */
	bool answers; /* the other direction came first */
};

struct flow_cache {
	struct flow_note notes[FLOW_NOTES];
};

struct flow_cache *flow_cache_new(void)
{
	return must(calloc(1, sizeof(struct flow_cache)));
}

/* Sets *tag, and returns the place, which may hold another flow. */
static struct flow_note *note_of(struct flow_cache *cache, const __u64 *fields, bool reverse,
				 __u32 *tag)
{
	static const __u8 key[crypto_shorthash_KEYBYTES];
	__u64 ends[2][2] = { { fields[PKT_SOURCE], fields[PKT_SOURCE_PORT] },
			     { fields[PKT_DESTINATION], fields[PKT_PORT] } };
	__u64 hash, tuple[] = { ends[reverse][0], ends[reverse][1], ends[!reverse][0],
				ends[!reverse][1], fields[PKT_PROTOCOL] };

	crypto_shorthash((__u8 *)&hash, (const __u8 *)tuple, sizeof(tuple), key);
	*tag = hash >> 32 | 1;
	return &cache->notes[hash % FLOW_NOTES];
}

/* Whether it answers another packet, or continues a connection, an exchange or a tunnel. */
static bool converses(struct flow_cache *cache, const struct pkt_sample *sample, bool *completes)
{
	__u32 now_s = sample->at_ns / NS_PER_S, tag, reverse_tag;
	const struct flow_note *reverse = note_of(cache, sample->fields, true, &reverse_tag);
	struct flow_note *own = note_of(cache, sample->fields, false, &tag), old = *own;
	bool answered = reverse->tag == reverse_tag && now_s - reverse->seen_s < FLOW_IDLE_S;
	bool repeats = old.tag == tag && now_s - old.seen_s < FLOW_IDLE_S;
	bool opens = sample->flags & PKT_F_OPENS;
	__u64 protocol = sample->fields[PKT_PROTOCOL];

	*own = (struct flow_note){
		tag,   now_s, sample->tcp_seq,
		opens, opens, repeats ? old.answers : answered && !reverse->answers
	};
	if (protocol == IPPROTO_TCP) {
		__u32 reach = SEQ_REACH * MIN(sample->weight, 64);

		own->in_step |= repeats && sample->tcp_seq - old.tcp_seq + reach < 2 * reach;
		repeats &= !opens && old.in_step && own->in_step;
		own->in_step &= !(sample->fields[PKT_TCP_FLAGS] & TCP_F_RST);
		*completes |= repeats && old.opening && own->in_step;
		return repeats || (own->answers && !opens);
	}
	if (own->answers || protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6)
		return own->answers;
	return repeats && (answered || protocol != IPPROTO_UDP);
}

/* One that is too light survives by chance, in proportion, and then stands for the others too. */
static bool survives(struct pkt_sample *sample, __u64 threshold)
{
	bool lives = drand48() * (double)threshold < (double)sample->weight;

	sample->weight = MAX(sample->weight, threshold);
	return lives;
}

static void reservoir_thin(struct reservoir *reservoir, __u64 threshold, bool halve)
{
	__u64 kept = 0;

	for (__u64 i = 0; i < reservoir->count; i++)
		if (halve ? lrand48() & 1 : survives(&reservoir->items[i], threshold))
			reservoir->items[kept++] = reservoir->items[i];
	reservoir->count = kept;
	reservoir->threshold = threshold;
}

static void reservoir_add(struct reservoir *reservoir, struct pkt_sample sample)
{
	while (reservoir->count >= RESERVOIR_SAMPLES)
		reservoir_thin(reservoir, reservoir->threshold * 3 / 2 + 2, false);
	if (survives(&sample, reservoir->threshold))
		reservoir->items[reservoir->count++] = sample;
}

/* No limit would ever meet these. */
static bool is_exempt(enum reason reason)
{
	return reason == REASON_allowed || reason == REASON_neighbour_discovery ||
	       reason == REASON_mld_query || reason == REASON_dhcp || reason == REASON_too_big;
}

void traffic_add(struct traffic *traffic, struct flow_cache *cache, const struct pkt_sample *sample)
{
	bool is_tcp = sample->fields[PKT_PROTOCOL] == IPPROTO_TCP;
	bool completes = is_tcp && sample->flags & PKT_F_COMPLETES;
	bool is_flow = (cache && converses(cache, sample, &completes)) ||
		       sample->flags & PKT_F_ESTABLISHED;
	bool is_syn = is_tcp && sample->flags & PKT_F_OPENS && !(sample->flags & PKT_F_CLOSED);

	/* A first fragment vouches for the rest, which have no ports. */
	if (cache && is_flow && sample->fields[PKT_FRAGMENT]) {
		struct pkt_sample rest = *sample;
		struct flow_note *note;
		__u32 tag;

		rest.fields[PKT_PORT] = rest.fields[PKT_SOURCE_PORT] = ABSENT;
		note = note_of(cache, rest.fields, false, &tag);
		*note = (struct flow_note){ tag, sample->at_ns / NS_PER_S, .answers = true };
	}
	if (!traffic || is_exempt(sample->reason))
		return;
	/* The answer to a challenge. Its SYN will come again, and is not to count twice. */
	if (sample->reason == REASON_proof) {
		traffic->unfinished -= (__s64)sample->weight;
		return;
	}
	traffic->unfinished += (is_syn - completes) * (__s64)sample->weight;
	reservoir_add(is_flow ? &traffic->flows : &traffic->strays, *sample);
}

void traffic_clear(struct traffic *traffic)
{
	traffic->duration_ns = traffic->unfinished = 0;
	traffic->flows.count = traffic->flows.threshold = 0;
	traffic->strays.count = traffic->strays.threshold = 0;
}

void traffic_learn(struct traffic *baseline, const struct traffic *more, __u64 most_ns)
{
	if (baseline->duration_ns > most_ns) {
		baseline->duration_ns /= 2;
		baseline->unfinished /= 2;
		reservoir_thin(&baseline->flows, baseline->flows.threshold / 2, true);
		reservoir_thin(&baseline->strays, baseline->strays.threshold / 2, true);
	}
	baseline->duration_ns += more->duration_ns;
	baseline->unfinished += more->unfinished;
	for (__u64 i = 0; i < more->flows.count; i++)
		reservoir_add(&baseline->flows, more->flows.items[i]);
	for (__u64 i = 0; i < more->strays.count; i++)
		reservoir_add(&baseline->strays, more->strays.items[i]);
}

bool signature_fits(const struct signature *signature, const struct pkt_sample *sample)
{
	for (int i = 0; i < PKT_FIELDS; i++)
		if (!clause_holds(&signature->clauses[i], sample->fields[i]))
			return false;
	return true;
}

bool limit_fits(const struct live_limit *limit, const struct pkt_sample *sample)
{
	return live_limit_may_refuse(limit, sample->flags, sample->evidence) &&
	       signature_fits(&limit->signature, sample);
}

static double per_second(const struct traffic *traffic, double packets)
{
	return packets ? packets * NS_PER_S / (double)traffic->duration_ns : 0;
}

double traffic_rate(const struct traffic *traffic, const struct reservoir *part,
		    const struct signature *signature)
{
	__u64 packets = 0;

	for (__u64 i = 0; i < part->count; i++)
		if (!signature || signature_fits(signature, &part->items[i]))
			packets += part->items[i].weight;
	return per_second(traffic, (double)packets);
}

double traffic_evidence_rate(const struct traffic *traffic, enum evidence evidence)
{
	__u64 packets = 0;

	for (__u64 i = 0; i < traffic->strays.count; i++)
		if (traffic->strays.items[i].evidence == evidence)
			packets += traffic->strays.items[i].weight;
	return per_second(traffic, (double)packets);
}

double traffic_unfinished_rate(const struct traffic *traffic)
{
	return per_second(traffic, (double)traffic->unfinished);
}

double traffic_follow_up_rate(const struct traffic *traffic, const struct signature *signature)
{
	const struct reservoir *parts[] = { &traffic->flows, &traffic->strays };
	struct signature service = signature_of_service(signature);
	__u64 packets = 0;

	service.clauses[PKT_DESTINATION] = signature->clauses[PKT_DESTINATION];
	for (size_t part = 0; part < ARRAY_SIZE(parts); part++) {
		for (__u64 i = 0; i < parts[part]->count; i++) {
			const struct pkt_sample *it = &parts[part]->items[i];

			if (it->flags & PKT_F_COMPLETES && signature_fits(&service, it))
				packets += it->weight;
		}
	}
	return per_second(traffic, (double)packets);
}

double traffic_remove(struct traffic *traffic, const struct live_limit *limit)
{
	struct reservoir *strays = &traffic->strays;
	__u64 kept = 0, packets = 0;

	for (__u64 i = 0; i < strays->count; i++) {
		const struct pkt_sample *it = &strays->items[i];

		if (!limit_fits(limit, it)) {
			strays->items[kept++] = *it;
			continue;
		}
		packets += it->weight;
	}
	strays->count = kept;
	return per_second(traffic, (double)packets);
}

bool traffic_overlaps(const struct traffic *traffic, const struct live_limit *a,
		      const struct live_limit *b)
{
	for (__u64 i = 0; i < traffic->strays.count; i++)
		if (limit_fits(a, &traffic->strays.items[i]) &&
		    limit_fits(b, &traffic->strays.items[i]))
			return true;
	return false;
}
