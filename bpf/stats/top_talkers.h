/* Finding the heaviest sources among the samples. */
#pragma once

#include "bpf/lib/global_ratelimit.h"
#include "bpf/stats/pkt_event.h"

/* Keeps a port's votes from overflowing, and lets a new port win in time. */
#define MAX_PORT_VOTES (1 << 24)

__noinline int talker_vote(struct talker *talker, __u32 protocol, __u32 port, __u32 weight)
{
	struct talker_port *weakest;

	if (!talker)
		return 0;
	weakest = talker->ports;
#pragma unroll
	for (int i = 0; i < TALKER_PORTS; i++) {
		struct talker_port *it = &talker->ports[i];

		if (it->port == port && it->protocol == protocol) {
			it->votes = at_most(it->votes + weight, MAX_PORT_VOTES);
			return 0;
		}
		if (it->votes < weakest->votes)
			weakest = it;
	}
	if (weakest->votes > weight)
		weakest->votes -= weight;
	else
		*weakest =
			(struct talker_port){ .port = port, .protocol = protocol, .votes = weight };
	return 0;
}

/* The way of the set that has this tag, or else the one with the lowest score. */
__noinline __u64 talker_find(const struct talker (*set)[TALKER_WAYS], __u32 tag, __u64 now_ns)
{
	__u64 weakest = 0, least = ~0ULL, score;

#pragma unroll
	for (__u64 i = 0; i < TALKER_WAYS; i++) {
		/* Ties go round, so that a newcomer stays long enough to be seen again. */
		__u64 way = wrapped(i + (tag >> 8), TALKER_WAYS);

		if (!set || (*set)[way].tag == tag)
			return way;
		score = talker_score(&(*set)[way], now_ns);
		if (score < least) {
			least = score;
			weakest = way;
		}
	}
	return weakest;
}

/* Shows the talker in the public refused_sources. */
__noinline int talker_publish(const struct talker *talker, __u32 reason, __u32 limit)
{
	const struct limit_name *named = bpf_map_lookup_elem(&limit_names, &limit);
	struct refused_source now, *shown;
	struct public_address key;

	if (!talker)
		return 0;
	key = address_to_public((struct address){ talker->address }, talker->ipv6);
	now = (struct refused_source){ talker->passed, talker->refused, talker->bytes,
				       talker->last_ns, reason };
	if (named)
		__builtin_memcpy(now.limit, named->name, sizeof(now.limit));
	shown = bpf_map_lookup_elem(&refused_sources, &key);
	if (shown)
		*shown = now;
	else
		bpf_map_update_elem(&refused_sources, &key, &now, BPF_NOEXIST);
	return 0;
}

/* A stranger wears down the weakest of its set, so one-packet sources only replace each other. */
__noinline int top_talkers_sample(const struct packet *packet, __u32 reason, __u32 limit,
				  __u32 weight)
{
	struct top_talkers *seen = map_value(top_talkers);
	struct talker *talker;
	__u64 score, set, way;
	struct slot_hash hash;

	if (!packet || !packet_is(packet, PKT_F_IP))
		return 0;
	if (reason_refuses(reason) &&
	    global_ratelimit(RATELIMIT_REFUSAL_SAMPLE, REFUSAL_SAMPLES_PER_S, packet->now_ns)) {
		way = wrapped(__sync_fetch_and_add(&seen->refusal_count, 1), REFUSAL_RING);
		pkt_event_fill(&seen->refusals[way], packet, reason, limit);
	}

	hash = source_hash(&config.secret, packet->source.high, packet_is(packet, PKT_F_IPV6),
			   TALKER_SETS);
	set = bounded(hash.set, TALKER_SETS);
	way = talker_find(&seen->talkers[set], hash.tag, packet->now_ns);
	talker = &seen->talkers[set][wrapped(way, TALKER_WAYS)];
	score = talker_score(talker, packet->now_ns);
	if (talker->tag != hash.tag && score <= weight) {
		*talker = (struct talker){ .address = packet->source.high,
					   .tag = hash.tag,
					   .ipv6 = packet_is(packet, PKT_F_IPV6),
					   .since_ns = packet->now_ns };
		score = 0;
	}
	talker->last_ns = packet->now_ns;
	if (talker->tag != hash.tag) {
		talker->score = score - at_most(weight, score);
		return 0;
	}
	talker->score = score + weight;
	__sync_fetch_and_add(reason_refuses(reason) ? &talker->refused : &talker->passed, weight);
	__sync_fetch_and_add(&talker->bytes, (__u64)weight * packet->length);
	if (reason_refuses(reason) && score)
		talker_publish(talker, reason_in_public(reason), limit);
	return talker_vote(talker, packet->protocol,
			   packet_is(packet, PKT_F_PORTS) ? packet->port : 0, weight);
}
