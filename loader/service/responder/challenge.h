/* Signed tokens that are good once, and the proof of work on them. */
#pragma once

#include "base/address.h"
#include "service/responder/submission.h"

#define TOKEN_LIFE_NS (300 * NS_PER_S)
/* A token also expires when this many more have been issued. Each takes a bit of memory. */
#define TOKEN_WINDOW (1U << 24)

enum proof {
	PROOF_GOOD,
	PROOF_INVALID, /* altered, or issued to another source or under another key */
	PROOF_EXPIRED,
	PROOF_WEAK,
	PROOF_REPLAYED,
};

/* Its key lives and dies with its memory of spent tokens, so a restart allows no replay. */
struct challenger {
	__u8 key[32];
	__u32 difficulty;
	__u64 next_serial;
	__u64 spent[TOKEN_WINDOW / 64];
};

/* Free it. */
struct challenger *challenger_new(__u32 difficulty);

struct token challenge_issue(struct challenger *challenger, const struct prefix *source,
			     __u64 now_ns);

/* Only a good proof spends its token. */
enum proof challenge_redeem(struct challenger *challenger, const struct submission *submission,
			    const struct prefix *source, __u64 now_ns);
