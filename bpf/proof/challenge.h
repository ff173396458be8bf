/*
 * Proving the source of a SYN, with no socket and no state until the proof is in.
 *
 * The challenge is an ACK of a number that the client never sent. Its stack answers with a reset
 * that carries the number, and sends the SYN again. Half of the number is a digest of the SYN's
 * sequence number, which the proof is filed under, so it serves that SYN alone. The other half is a
 * MAC of that, the tuple and the time, which the reset is checked by. The reset ends a NAT's
 * mapping, and the next may have another port, so the proof is also filed under no port.
 *
 * A blind forger guesses one MAC in 32,768, which earns it a share of the proofs' allowance.
 *
 * A host with no such connection resets the challenge too, so a forger can borrow a customer's
 * proofs. When those exceed their allowance, the SYN is probed with an ACK of the right number. A
 * socket that is connecting ignores that, and a host that has none resets it, which voids the
 * proof.
 */
#pragma once

#include "bpf/flow/keys.h"
#include "bpf/flow/words.h"
#include "bpf/lib/siphash.h"

/* In the proofs' milliseconds, which are 2^20 ns. */
#define PROOF_MS 4096
#define PROBED_MS 8192
#define DISOWN_MS 500

/* A proof is filed in three places: under its SYN's digest, that with ANY_PORT, and ANY_SYN. */
#define ANY_PORT (1 << 16)
#define ANY_SYN (ANY_PORT | 1 << 17)

static __always_inline __u32 proof_time(const struct packet *packet)
{
	return packet->now_ns >> 20 & FLOW_TIME_MASK;
}

/* A challenge may be answered in its epoch and the next. */
static __always_inline __u32 proof_epoch(const struct packet *packet)
{
	return packet->now_ns >> 30;
}

static __always_inline __u32 seq_digest(__u32 seq)
{
	return (seq ^ seq >> 16) & 0xffff;
}

static __always_inline __u32 challenge_number(const struct packet *packet, __u32 digest,
					      __u32 epoch)
{
	__u64 sum =
		flow_sum(packet) + flow_part(PART_NUMBER, digest) + flow_part(PART_EPOCH, epoch);

	return siphash(sum) << 16 | digest;
}

static __always_inline struct slot_hash proof_hash(const struct packet *packet, __u32 place)
{
	__u64 sum = flow_address_sum(packet) + flow_part(PART_PORTS, packet->port) +
		    flow_part(PART_NUMBER, place);

	if (!(place & ANY_PORT))
		sum += flow_part(PART_PORTS, (__u32)packet->source_port << 16);
	return slot_hash(&config.secret, sum, 0, PROOF_SETS);
}

static __always_inline enum proof_state proof_state(union flow_word word, __u32 now)
{
	__u32 lifetime = word.state == PROOF_PROBED ? PROBED_MS : PROOF_MS;

	return word_age(word, now) < lifetime ? word.state : PROOF_NONE;
}

__noinline __u64 proof_weight(__u64 bits, __u32 now)
{
	union flow_word word = { bits };
	__u64 state = proof_state(word, now);

	return state ? (state + 1) * PROBED_MS - word_age(word, now) : 0;
}

static __always_inline __u64 proof_weigh(const void *now, __u32 tag, __u64 word)
{
	return proof_weight(word, *(const __u32 *)now);
}

/* @is_newer says that the challenge was of a later epoch than the one that the word holds. */
static __always_inline bool proof_may_become(enum proof_state state, enum proof_state was,
					     __u32 place, bool is_newer)
{
	if (state != PROOF_GIVEN)
		return (was == PROOF_GIVEN || was == PROOF_PROBED) && was != state;
	if (place == ANY_SYN)
		return was != PROOF_GIVEN;
	if (place & ANY_PORT)
		return true;
	return was == PROOF_NONE || (was == PROOF_SPENT && is_newer);
}

/* Returns whether the proof has moved to @state. A lost race costs the client a retransmission. */
__noinline int proof_advance(const struct packet *packet, __u32 place, __u32 state, __u32 epoch)
{
	struct slot_hash hash;
	union flow_word old;
	__u32 now;

	if (!packet)
		return false;
	now = proof_time(packet);
	hash = proof_hash(packet, place);
	old = word_read(hash);
	if (!proof_may_become(state, proof_state(old, now), place, epoch > old.value))
		return false;
	if (state != PROOF_GIVEN)
		epoch = old.value;
	return word_replace(hash, old.word, flow_word(state, now, epoch), proof_weigh, &now);
}

/* The word at @place, or 0 if it has lapsed. A slot near it that has lapsed is freed. */
__noinline __u64 proof_read(const struct packet *packet, __u32 place)
{
	struct slot_hash hash;
	union flow_word word;
	__u32 now;

	if (!packet)
		return 0;
	now = proof_time(packet);
	hash = proof_hash(packet, place);
	word = word_read(hash);
	if (proof_state(word, now))
		return word.word;
	words_tidy(hash, proof_weigh, &now);
	return 0;
}

/* The quick test, which nearly every forged SYN fails. */
static __always_inline bool syn_may_have_proof(const struct packet *packet)
{
	__u32 digest = seq_digest(packet->seq);

	return word_may_exist(proof_hash(packet, digest)) ||
	       word_may_exist(proof_hash(packet, digest | ANY_PORT));
}

/* Returns whether the reset answers a challenge or a probe, and files what it proves. */
__noinline int proof_take_reset(const struct packet *packet)
{
	__u32 digest;

	if (!packet)
		return false;
	if (proof_advance(packet, seq_digest(packet->seq - 1), PROOF_SPENT, 0))
		return true;
	digest = packet->seq & 0xffff;
#pragma nounroll
	for (__u32 age = 0; age < 2; age++) {
		__u32 epoch = proof_epoch(packet) - age;

		if (challenge_number(packet, digest, epoch) != packet->seq)
			continue;
		if (proof_advance(packet, digest, PROOF_GIVEN, epoch)) {
			proof_advance(packet, digest | ANY_PORT, PROOF_GIVEN, epoch);
			proof_advance(packet, ANY_SYN, PROOF_GIVEN, epoch);
		}
		return true;
	}
	return false;
}

/* For a SYN that its proof has got past the limits. */
__noinline int proof_spend(const struct packet *packet)
{
	if (!packet)
		return 0;
	proof_advance(packet, seq_digest(packet->seq), PROOF_SPENT, 0);
	proof_advance(packet, seq_digest(packet->seq) | ANY_PORT, PROOF_SPENT, 0);
	proof_advance(packet, ANY_SYN, PROOF_SPENT, 0);
	return 0;
}
