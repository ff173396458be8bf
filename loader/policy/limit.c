/* What follows from a limit's keys: its default bursts, its bounds, and what it matches. */
#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "maps/rate_clock.h"
#include "maps/tcp/conn_count.h"
#include "policy/policy.h"
#include "policy/protocol.h"

const char *const count_names[] = {
	[COUNT_PACKETS] = "packets",
	[COUNT_BYTES] = "bytes",
	[COUNT_CONNECTIONS] = "connections",
	[COUNT_REQUESTS] = "requests",
	[COUNT_OPEN_CONNECTIONS] = "open-connections",
};

const char *const algorithm_names[] = {
	[ALGORITHM_TOKEN_BUCKET] = "token-bucket",
	[ALGORITHM_LEAKY_BUCKET] = "leaky-bucket",
	[ALGORITHM_FIXED_WINDOW] = "fixed-window",
	[ALGORITHM_SLIDING_WINDOW] = "sliding-window",
};

bool limit_is_window(const struct limit *limit)
{
	return limit->algorithm == ALGORITHM_FIXED_WINDOW ||
	       limit->algorithm == ALGORITHM_SLIDING_WINDOW;
}

bool limit_counts_handshakes(const struct limit *limit)
{
	return limit->count == COUNT_CONNECTIONS || limit->count == COUNT_OPEN_CONNECTIONS;
}

bool limit_has_aliases(const struct limit *limit)
{
	return limit->header[0] || limit->per_pass;
}

double limit_per_s(const struct limit *limit, struct rate_class cls)
{
	if (limit->count == COUNT_OPEN_CONNECTIONS)
		return (double)cls.burst;
	return 1000.0 * (double)cls.rate / limit->classes[0].rate.period_ms;
}

const struct ports *limit_ports(const struct policy *policy, const struct limit *limit)
{
	return limit->at == AT_GATE ? &policy->gate.ports : &limit->classes[0].match.ports;
}

bool limit_verifies_penalty(const struct limit *limit)
{
	return limit->penalty.after && !limit->penalty.trust_any && limit->at == AT_DRIVER;
}

bool limit_asks_for_flows(const struct limit *limit)
{
	for (int i = 0; i < limit->nr_classes; i++)
		if (limit->classes[i].match.established || limit->classes[i].match.listening)
			return true;
	return false;
}

void limit_init(struct limit *limit)
{
	memset(limit, 0, sizeof(*limit));
	limit->nr_classes = 1;
	limit->prefix_length[0] = DEFAULT_IPV4_PREFIX;
	limit->prefix_length[1] = DEFAULT_IPV6_PREFIX;
	limit->max_wait_ms = DEFAULT_MAX_WAIT_MS;
	limit->penalty.group = -1;
}

/* What @rate earns in @ms. */
static unsigned __int128 earned(struct rate rate, unsigned __int128 ms)
{
	return rate.amount * ms / rate.period_ms;
}

static __u64 at_least_a_packet(const struct limit *limit, const struct class_spec *cls,
			       unsigned __int128 burst, __u32 frame_bytes)
{
	__u64 packet = limit->count == COUNT_BYTES ? frame_bytes : 1;

	/* With less, a cap has no room to tell a guarantee from a loan. */
	if (limit->has_shares && cls == limit->classes)
		packet *= 3;
	return cls->rate.amount ? MAX(packet, MIN(burst, clock_max_burst(limit->count))) : 0;
}

static __u64 bucket_burst(const struct limit *limit, const struct class_spec *cls,
			  __u32 frame_bytes)
{
	bool leaky = limit->algorithm == ALGORITHM_LEAKY_BUCKET;

	if (cls->has_burst)
		return cls->burst;
	return at_least_a_packet(limit, cls, leaky ? 0 : earned(cls->rate, 1000), frame_bytes);
}

static __u64 share_burst(const struct limit *limit, const struct class_spec *share,
			 __u32 frame_bytes)
{
	const struct class_spec *cap = &limit->classes[0];
	unsigned __int128 burst = 0;

	if (cap->rate.amount) {
		/* The time that the cap takes to earn its burst, in which the share earns its. */
		unsigned __int128 ms = bucket_burst(limit, cap, frame_bytes);

		burst = earned(share->rate, ms * cap->rate.period_ms) / cap->rate.amount / 4;
	}
	return at_least_a_packet(limit, share, burst, frame_bytes);
}

__u64 limit_burst(const struct limit *limit, int cls, __u32 frame_bytes)
{
	if (limit_is_window(limit))
		return 0;
	if (limit->has_shares && cls && !limit->classes[cls].has_burst)
		return share_burst(limit, &limit->classes[cls], frame_bytes);
	return bucket_burst(limit, &limit->classes[cls], frame_bytes);
}

__u64 limit_max_burst(const struct limit *limit)
{
	return limit->count == COUNT_OPEN_CONNECTIONS ? MAX_OPEN : clock_max_burst(limit->count);
}

int limit_check_class(const struct limit *limit, struct rate rate, __u64 burst, struct error *err)
{
	struct rate most = { clock_max_rate(limit->count, rate.period_ms), rate.period_ms };
	bool bytes = limit->count == COUNT_BYTES;

	if (!rate.period_ms || rate.period_ms > MAX_PERIOD_MS)
		return error_set(err, -ERANGE, "the period of %s must be from 1ms to %s",
				 rate_format(rate, bytes).text,
				 duration_format(MAX_PERIOD_MS).text);
	if (limit_is_window(limit))
		most.amount = MIN(most.amount, MAX_WINDOW_COUNT);
	if (rate.amount > most.amount)
		return error_set(err, -ERANGE, "the rate %s is too high; the most is %s",
				 rate_format(rate, bytes).text, rate_format(most, bytes).text);
	if (limit_is_window(limit) && burst)
		return error_set(err, -EINVAL, "a window takes no burst");
	if (burst > limit_max_burst(limit))
		return error_set(err, -ERANGE, "the burst %s is too large; the most is %s",
				 amount_format(burst, bytes).text,
				 amount_format(limit_max_burst(limit), bytes).text);
	return 0;
}

bool guarantees_trim(const struct limit *limit, struct rate_class *classes)
{
	/* Periods may differ. Over 2^32 of the cap's, rounding loses nothing that matters. */
	unsigned __int128 ms = (unsigned __int128)limit->classes[0].rate.period_ms << 32;
	unsigned __int128 room = (unsigned __int128)classes[0].rate << 32;
	bool trimmed = false;

	for (int i = 1; limit->has_shares && i < limit->nr_classes; i++) {
		__u32 period_ms = limit->classes[i].rate.period_ms;

		if (classes[i].rate * ms / period_ms > room) {
			classes[i].rate = room * period_ms / ms;
			trimmed = true;
		}
		room -= classes[i].rate * ms / period_ms;
	}
	return trimmed;
}

bool match_protocols(const struct match *match, __u64 protocols[4])
{
	memcpy(protocols, match->protocols, sizeof(match->protocols));
	if (match->tcp_flags.set | match->tcp_flags.unset) {
		memset(protocols, 0, sizeof(match->protocols));
		protocols_add(protocols, IPPROTO_TCP);
	} else if (protocols_empty(protocols) &&
		   (match->ports.count || match->source_ports.count || match->payload.length)) {
		protocols_add(protocols, IPPROTO_TCP);
		protocols_add(protocols, IPPROTO_UDP);
	}
	return !protocols_empty(protocols);
}

__u64 match_groups(const struct match *match)
{
	__u64 groups = 0;

	for (int i = 0; i < match->group_count; i++)
		groups |= 1ULL << match->groups[i];
	return groups;
}

bool match_admits_source(const struct match *match, const struct prefix *source, __u64 groups)
{
	bool listed = !match->sources.count;

	for (int i = 0; i < match->sources.count; i++)
		listed |= prefix_contains(&match->sources.items[i], source);
	return listed && (!match->group_count || groups & match_groups(match)) &&
	       !(groups & match->except);
}

bool match_has_protocol(const struct match *match, __u8 protocol)
{
	__u64 protocols[4];

	return !match_protocols(match, protocols) || protocols_have(protocols, protocol);
}

/* A match starts as zeros, so this and the next need not know its keys. */
bool match_equals(const struct match *a, const struct match *b)
{
	return !memcmp((const char *)a, (const char *)b, sizeof(*a));
}

bool match_is_empty(const struct match *match)
{
	static const struct match empty;

	return match_equals(match, &empty);
}

__u16 limit_classes_that_fit(const struct limit *limit, const struct request_text *text)
{
	__u16 classes = 0;

	for (int i = 0; limit->at == AT_GATE && i < limit->nr_classes && (!i || classes); i++)
		classes |= request_fits(&limit->classes[i].match.request, text) << i;
	return classes;
}
