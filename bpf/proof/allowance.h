/*
 * Which allowance a SYN draws on. A limit that verifies has a bucket of each kind for every key,
 * all of one size, so a forger who empties one has not touched the others.
 */
#pragma once

#include "bpf/proof/challenge.h"
#include "bpf/proof/cookie.h"
#include "bpf/proof/resend.h"

/* Proofs are looked for until so long after a limit that verifies has refused a SYN. */
#define VERIFYING_NS (10 * NS_PER_S)
/*
 * The kernel takes SYN cookies only for a listener whose queue has overflowed, which the limits
 * usually prevent. So while resent SYNs are being refused, a few of them are let past the limits,
 * as fillers, until it has. It then answers them all with cookies of its own, and is no worse off
 * than with no limiter. At most one in so many SYNs with no proof is a filler.
 */
#define SYNS_PER_FILLER 64
#define MOST_FILLERS 4096
/* So many may come in advance. That fills nginx's queue at once, however slow the flood. */
#define EARLY_FILLERS 512
#define COOKIE_WANTED_NS (2 * NS_PER_S)

enum allowance_kind {
	ALLOWANCE_UNPROVEN,
	ALLOWANCE_COMPLETED, /* handshakes. With `trust: handshake`, any limit has this one too */
	ALLOWANCE_PROVEN,    /* SYNs that follow an answered challenge */
	ALLOWANCE_CONFIRMED, /* those that the sender's host has not disowned either */
	ALLOWANCE_RESENT,
	ALLOWANCE_RENUMBERED, /* resent by way of a firewall that took it for a new connection */
	ALLOWANCE_UNSPENT,    /* its source has a proof that no SYN has come for */
	/* A resent SYN for a listener that has room, where cookies are needed. No cap is charged.
	 */
	ALLOWANCE_FILLER,
};

/* Of one CPU. */
struct prover {
	__u32 resends_left; /* in this tick. Beyond them a flood would only churn the marks */
	__s32 filler_credit;
};

static __always_inline void prover_begin_tick(struct prover *prover, bool is_swamped)
{
	prover->resends_left = config.resends_per_tick / (is_swamped ? SWAMPED_SHARE : 1);
}

static __always_inline bool syns_are_being_verified(__u64 now_ns)
{
	return map_value(sync_state)->challenged_ns + VERIFYING_NS >= now_ns;
}

static __always_inline bool allowance_has_proof(enum allowance_kind allowance)
{
	return allowance == ALLOWANCE_PROVEN || allowance == ALLOWANCE_CONFIRMED;
}

__noinline int proven_allowance(const struct packet *packet)
{
	union flow_word word, portless;
	__u32 digest;

	if (!packet)
		return ALLOWANCE_UNPROVEN;
	digest = seq_digest(packet->seq);
	word.word = proof_read(packet, digest);
	if (word.state == PROOF_PROBED && word_age(word, proof_time(packet)) >= DISOWN_MS)
		return ALLOWANCE_CONFIRMED;
	if (word.state != PROOF_NONE)
		return word.state == PROOF_SPENT ? ALLOWANCE_UNPROVEN : ALLOWANCE_PROVEN;
	/* The proof moves to the port that NAT has now given the SYN. */
	portless.word = proof_read(packet, digest | ANY_PORT);
	if (portless.state == PROOF_GIVEN &&
	    proof_advance(packet, digest | ANY_PORT, PROOF_SPENT, 0) &&
	    proof_advance(packet, digest, PROOF_GIVEN, proof_epoch(packet)))
		return ALLOWANCE_PROVEN;
	return ALLOWANCE_UNPROVEN;
}

/*
 * A firewall may change a SYN's number after a reset, and its port too. The source's proof then
 * lies unspent. Returns its age, or -1 if there is none.
 */
static __always_inline int unspent_proof_age_ms(const struct packet *packet)
{
	union flow_word word;

	if (likely(!word_may_exist(proof_hash(packet, ANY_SYN))))
		return -1;
	word.word = proof_read(packet, ANY_SYN);
	return word.state == PROOF_GIVEN ? (int)word_age(word, proof_time(packet)) : -1;
}

static __always_inline bool filler_take(const struct packet *packet, struct prover *prover)
{
	const struct cookie_service *service = cookie_service_find(packet);

	if (prover->filler_credit <= -EARLY_FILLERS * SYNS_PER_FILLER ||
	    !cookie_could_serve(service, packet->now_ns) ||
	    service->wanted_ns + COOKIE_WANTED_NS < packet->now_ns ||
	    has_overflowed(service, OVERFLOW_HOLD_NS / 2, packet->now_ns))
		return false;
	prover->filler_credit -= SYNS_PER_FILLER;
	return true;
}

/* Sets PKT_F_WANTS_COOKIE or PKT_F_RENUMBERED if a challenge would be of no use to the sender. */
__noinline int unproven_allowance(struct packet *packet, struct prover *prover)
{
	enum resend resend;
	int proof_age_ms;

	if (!packet || !prover)
		return ALLOWANCE_UNPROVEN;
	prover->resends_left--;
	if (prover->filler_credit < MOST_FILLERS * SYNS_PER_FILLER)
		prover->filler_credit++;
	resend = resend_note(packet);
	if (resend == RESEND_SAME) {
		packet->flags |= PKT_F_WANTS_COOKIE;
		if (uses(FEATURE_COOKIES) && filler_take(packet, prover))
			return ALLOWANCE_FILLER;
		return ALLOWANCE_RESENT;
	}
	proof_age_ms = unspent_proof_age_ms(packet);
	if (resend != RESEND_NONE && proof_age_ms >= 0)
		packet->flags |= PKT_F_RENUMBERED;
	if (proof_age_ms >= (int)(RESEND_LEAST_NS / NS_PER_MS))
		return ALLOWANCE_UNSPENT;
	return resend == RESEND_RENUMBERED ? ALLOWANCE_RENUMBERED : ALLOWANCE_UNPROVEN;
}

/* For a SYN, while SYNs are being verified. */
static __always_inline enum allowance_kind syn_allowance(struct packet *packet,
							 struct prover *prover)
{
	if (unlikely(syn_may_have_proof(packet))) {
		enum allowance_kind allowance = proven_allowance(packet);

		if (allowance != ALLOWANCE_UNPROVEN)
			return allowance;
	}
	return unlikely(prover->resends_left) ? unproven_allowance(packet, prover)
					      : ALLOWANCE_UNPROVEN;
}
