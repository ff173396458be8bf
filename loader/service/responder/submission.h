/* What a browser sends to pass the challenge: POST SUBMISSION_PATH?token=HEX&nonce=DECIMAL. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>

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

/* At the gate the browser sends nothing: it keeps HEX.DECIMAL in this cookie, and that is its pass.
 */
#define PASS_COOKIE "xdplimit_pass"

bool pass_parse(const char *value, size_t length, struct submission *pass);
