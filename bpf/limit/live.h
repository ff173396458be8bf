/*
 * Live limits, which `why --apply` and `adaptive` put in a running program. Their matches are read
 * as the packet comes, and the first that fits it decides.
 */
#pragma once

#include "bpf/flow/evidence.h"
#include "bpf/lib/global_ratelimit.h"
#include "bpf/limit/limiter.h"
#include "bpf/limit/match.h"

/* A sender's burst. It is short, because it has to fit in a socket's buffer. */
#define SHARE_BURST_NS (50 * NS_PER_MS)
/* Enough for 5,000 new clients a second that are 100 ms away. */
#define MOST_SYNS_ON_CREDIT 512

/* As of one CPU's tick, so that packets read nothing shared to learn that there is nothing to do.
 */
struct live_summary {
	__u16 in_force;	 /* a bit for each */
	__u8 kinds;	 /* of packets that any of them can match */
	bool meet_flows; /* one of them holds for established packets too */
};

enum live_kind {
	LIVE_SYNS = 1 << 0,
	LIVE_SEGMENTS = 1 << 1, /* the rest of TCP */
	LIVE_DATAGRAMS = 1 << 2,
	LIVE_OTHERS = 1 << 3,
};

enum live_result {
	LIVE_UNMATCHED,
	LIVE_ADMITS,
	LIVE_REFUSES,
};

/* Opaque, or the compiler would work the address out again for each field. */
static __always_inline const struct live_limit *live_limit_at(__u64 index)
{
	return opaque(&map_value(floods)->live.limits[bounded(index, MAX_LIVE_LIMITS)]);
}

static __always_inline const struct live_match *live_match_at(__u64 index)
{
	return opaque(&map_value(floods)->live.matches[bounded(index, MAX_LIVE_LIMITS)]);
}

static __always_inline __u32 match_kinds(const struct match_config *match)
{
	__u8 set = match->tcp_flags, unset = match->tcp_flags_mask & ~set;
	__u32 kinds = 0;

	if (match->any_protocol)
		return LIVE_SYNS | LIVE_SEGMENTS | LIVE_DATAGRAMS | LIVE_OTHERS;
	if (protocols_hold(match->protocols, IPPROTO_TCP)) {
		if (!(unset & TCP_F_SYN) && !(set & TCP_F_ACK))
			kinds |= LIVE_SYNS;
		if (!(set & TCP_F_SYN) || !(unset & TCP_F_ACK))
			kinds |= LIVE_SEGMENTS;
	}
	if (protocols_hold(match->protocols, IPPROTO_UDP))
		kinds |= LIVE_DATAGRAMS;
	return kinds | LIVE_OTHERS;
}

/* The quick test. */
static __always_inline bool live_limits_may_match(const struct live_summary *live,
						  const struct packet *packet)
{
	if (likely(!live->kinds))
		return false;
	if (packet->protocol == IPPROTO_TCP)
		return live->kinds & (packet_is(packet, PKT_F_OPENS) ? LIVE_SYNS : LIVE_SEGMENTS);
	return live->kinds & (packet->protocol == IPPROTO_UDP ? LIVE_DATAGRAMS : LIVE_OTHERS);
}

__noinline int live_limit_poll(struct live_summary *live, __u64 index, __u64 now_ns)
{
	const struct live_limit *limit = live_limit_at(index);

	if (!live || limit->until_ns <= now_ns)
		return 0;
	live->in_force |= 1 << index % MAX_LIVE_LIMITS;
	live->kinds |= match_kinds(&live_match_at(index)->match);
	live->meet_flows |= limit->per_sender;
	return 0;
}

__noinline int live_limits_begin_tick(struct live_summary *live, __u64 now_ns)
{
	if (!live)
		return 0;
	*live = (struct live_summary){};
	for (int i = 0; i < MAX_LIVE_LIMITS; i++)
		live_limit_poll(live, i, now_ns);
	return 0;
}

/* Most payloads can be compared where they lie. */
static __always_inline bool live_payload_holds(struct xdp_md *ctx, struct limiter *limiter,
					       const struct match_config *match)
{
	const struct packet *packet = &limiter->packet;
	__u32 start = payload_start(ctx, packet);
	const __u64 *words = frame_direct(ctx, start + match->payload_offset, MAX_PAYLOAD_BYTES);

	if (likely(words))
		return start + match->payload_end <= packet->end &&
		       payload_words_hold(match, words);
	/* The policy's limits come next, so the copy must be no shorter than theirs. */
	payload_copy(ctx, packet, &limiter->payload, PAYLOAD_WINDOW);
	return payload_holds(match, &limiter->payload);
}

static __always_inline bool live_limit_matches(struct xdp_md *ctx, struct limiter *limiter,
					       __u64 index)
{
	const struct live_match *live = live_match_at(index);
	struct match_pools pools = { .ranges = { live->ranges, LIVE_RANGES, MAX_ALTERNATIVES },
				     .prefixes = live->prefixes,
				     .prefix_count = LIVE_PREFIXES,
				     .longest_prefix_run = MAX_ALTERNATIVES,
				     .features = ~0U };

	return basics_hold(&live->match, pools, &limiter->packet) &&
	       headers_hold(&live->match, pools, &limiter->packet) &&
	       (!live->match.payload_end || live_payload_holds(ctx, limiter, &live->match));
}

/* GCRA on a note. Two CPUs that race may both admit a packet for the price of one. */
__noinline int sender_take(const struct packet *packet, __u64 index, __u32 per_s)
{
	__u64 key, tat_ns;

	if (!packet)
		return true;
	key = key_of(KEY_SHARE + index, source_sum(packet));
	tat_ns = note_read(NOTES_OF_RATES, key);
	if (tat_ns > packet->now_ns + SHARE_BURST_NS)
		return false;
	if (tat_ns < packet->now_ns)
		tat_ns = packet->now_ns;
	note_write(NOTES_OF_RATES, key, tat_ns + NS_PER_S / per_s, packet->now_ns);
	return true;
}

/*
 * A live limit's rate is a small part of its flood, and real clients that can only resend may be
 * far more. So resent SYNs also pass on credit, which each completed handshake repays. A forger who
 * resends uses the credit up once, and then gains one SYN for each real connection. Where the
 * server's answer leaves another way, the client's next segment has to stand for the handshake.
 */
static __always_inline bool syn_credit_take(__u64 bucket)
{
	__s64 *owed = &map_value(floods)->live.syns_on_credit[bucket];

	if (READ_ONCE(*owed) >= MOST_SYNS_ON_CREDIT)
		return false;
	__sync_fetch_and_add(owed, 1);
	return true;
}

/* Each bucket has a credit of its own, so that one kind of forger cannot use up all of them. */
static __always_inline void syn_credits_repay(void)
{
	__s64 *owed = map_value(floods)->live.syns_on_credit;

#pragma unroll
	for (int bucket = LIVE_RESENT; bucket < LIVE_BUCKETS; bucket++)
		if (unlikely(READ_ONCE(owed[bucket]) > 0))
			__sync_fetch_and_add(&owed[bucket], -1);
}

static __always_inline enum live_bucket live_bucket_of(enum allowance_kind allowance)
{
	if (allowance == ALLOWANCE_RESENT)
		return LIVE_RESENT;
	if (allowance == ALLOWANCE_RENUMBERED)
		return LIVE_RENUMBERED;
	return allowance == ALLOWANCE_UNSPENT ? LIVE_UNSPENT : LIVE_PROVEN;
}

/* For a SYN that has more to show than a forged one, by limiter->allowance. */
__noinline int proven_syn_take(const struct limiter *limiter, __u64 index)
{
	const struct live_limit *limit = live_limit_at(index);
	__u64 *tats_ns = map_value(floods)->live.tat_ns[bounded(index, MAX_LIVE_LIMITS)];
	__u32 per_s = limit->per_s;
	__u64 bucket;

	/* Nobody chose this rate, so it holds back no client that has proved itself twice. */
	if (!limiter || limiter->allowance == ALLOWANCE_CONFIRMED ||
	    limiter->allowance == ALLOWANCE_FILLER)
		return true;
	if (limit->per_sender)
		return sender_take(&limiter->packet, index, per_s);
	bucket = bounded(live_bucket_of(limiter->allowance), LIVE_BUCKETS);
	if (bucket == LIVE_PROVEN && per_s < LEAST_PROVEN_PER_S)
		per_s = LEAST_PROVEN_PER_S;
	if (ratelimit_take(&tats_ns[bucket], per_s, limiter->packet.now_ns))
		return true;
	return bucket != LIVE_PROVEN && syn_credit_take(bucket);
}

static __always_inline bool live_limit_take(const struct limiter *limiter,
					    const struct live_limit *limit, __u64 index)
{
	if (uses(FEATURE_VERIFY_TCP) && unlikely(limiter->allowance != ALLOWANCE_UNPROVEN))
		return proven_syn_take(limiter, index);
	if (unlikely(limit->per_sender))
		return sender_take(&limiter->packet, index, limit->per_s);
	return ratelimit_take(&map_value(floods)->live.tat_ns[index][LIVE_UNPROVEN], limit->per_s,
			      limiter->packet.now_ns);
}

static __always_inline enum live_result live_limit_meet(struct xdp_md *ctx, struct limiter *limiter,
							__u64 index)
{
	const struct live_limit *limit = live_limit_at(index);
	struct packet *packet = &limiter->packet;
	enum evidence evidence;

	if (unlikely(limit->until_ns <= packet->now_ns) || !live_limit_matches(ctx, limiter, index))
		return LIVE_UNMATCHED;
	evidence = packet_evidence(ctx, packet);
	if (!live_limit_may_refuse(limit, certain_flags(ctx, packet), evidence))
		return LIVE_UNMATCHED;
	if (unlikely(live_limit_take(limiter, limit, index)))
		return LIVE_ADMITS;
	limiter->refuser = FIRST_LIVE_LIMIT + index;
	detail_add(live_detail(index), packet);
	return unlikely(limit->observes || config.observe) ? LIVE_ADMITS : LIVE_REFUSES;
}

__noinline int live_limit_meet_any(struct xdp_md *ctx, struct limiter *limiter, __u64 index)
{
	if (unlikely(!limiter))
		return LIVE_UNMATCHED;
	use_as_base(limiter);
	return live_limit_meet(ctx, limiter, bounded(index, MAX_LIVE_LIMITS));
}

/* Returns whether one refuses the packet, and names that in limiter->refuser. */
static __always_inline bool live_limits_refuse(struct xdp_md *ctx, struct limiter *limiter,
					       const struct live_summary *live)
{
	enum live_result result;

	if (packet_is_in_flow(&limiter->packet) && !live->meet_flows)
		return false;
	parse_the_rest(ctx, &limiter->packet);
	/* Most floods take one limit, and a call costs a quarter of such a packet's time. */
	result = live_limit_meet(ctx, limiter, 0);
	if (result != LIVE_UNMATCHED)
		return result == LIVE_REFUSES;
#pragma nounroll
	for (__u64 index = 1; index < MAX_LIVE_LIMITS; index++) {
		__u32 rest = READ_ONCE(live->in_force) >> index;

		if (!rest)
			break;
		if (!(rest & 1))
			continue;
		result = live_limit_meet_any(ctx, limiter, index);
		if (result != LIVE_UNMATCHED)
			return result == LIVE_REFUSES;
	}
	return false;
}
