/*
 * A signed token, and the proof of work on it. The gate and the responder use the same. The
 * responder signs it for one source and takes it once, since it buys that source a membership.
 */
#pragma once

#include "base/address.h"

#define TOKEN_KEY_BYTES 32
#define TOKEN_LIFE_NS (300 * NS_PER_S)
/* A token also expires when this many more have been issued. Each takes a bit of memory. */
#define TOKEN_WINDOW (1U << 24)

/* What a browser sends to pass the challenge: POST SUBMISSION_PATH?token=HEX&nonce=DECIMAL. */
#define SUBMISSION_PATH "/.xdplimit/challenge"

/* Only we read it, so the numbers are in host order. */
struct token {
	__u64 serial;
	__u64 until_ns;
	__u8 signature[16];
};

_Static_assert(sizeof(struct token) == 32, "the page's script hashes eight words");

/* The bytes that are hashed. */
struct __attribute__((packed)) submission {
	struct token token;
	__be32 nonce;
};

/* Whether the request's @target has exactly that form. */
bool submission_parse(const char *target, struct submission *submission);

/*
 * At the gate the browser sends nothing: it keeps HEX.DECIMAL in a cookie, and that is its pass.
 * challenge.js says why there are two names.
 */
#define PASS_COOKIE "xdplimit_pass"
#define PLAIN_PASS_COOKIE "xdplimit_pass_http"

bool pass_parse(const char *value, size_t length, struct submission *pass);

enum responder_answer {
	SERVED_BUSY_PAGE,
	SERVED_CHALLENGE,
	PROOF_GOOD,
	PROOF_NOT_ADDED, /* good, but the daemon could not add its source to the group */
	PROOF_INVALID,	 /* altered, or issued to another source or under another key */
	PROOF_EXPIRED,
	PROOF_WEAK,
	PROOF_REPLAYED,
	RESPONDER_ANSWERS,
};

/* Its key lives and dies with its memory of spent tokens, so a restart allows no replay. */
struct challenger {
	__u8 key[TOKEN_KEY_BYTES];
	__u32 difficulty;
	__u64 next_serial;
	__u64 spent[TOKEN_WINDOW / 64];
};

/* Free it. */
struct challenger *challenger_new(__u32 difficulty);

struct token challenge_issue(struct challenger *challenger, const struct prefix *source,
			     __u64 now_ns);

/* Only a good proof spends its token. */
enum responder_answer challenge_redeem(struct challenger *challenger,
				       const struct submission *submission,
				       const struct prefix *source, __u64 now_ns);

/*
 * A pass is a token and its proof, good from any address and any number of times. So nothing is
 * remembered, and whoever has the key can judge it. The times are the wall clock's.
 */
struct token pass_issue(const __u8 key[TOKEN_KEY_BYTES], __u64 until_ns);
bool pass_is_good(const __u8 key[TOKEN_KEY_BYTES], const struct submission *pass, __u32 difficulty,
		  __u64 now_ns);
