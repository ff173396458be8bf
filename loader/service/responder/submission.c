#include "service/responder/submission.h"

#include <endian.h>
#include <sodium.h>
#include <string.h>

#include "base/units.h"

#define TOKEN_DIGITS (2 * sizeof(struct token))

static const char *after(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) ? NULL : text + strlen(start);
}

bool submission_parse(const char *target, struct submission *submission)
{
	const char *hex = after(target, SUBMISSION_PATH "?token="), *digits;
	struct token token;
	__u64 nonce;

	if (!hex || strspn(hex, "0123456789abcdef") != TOKEN_DIGITS)
		return false;
	digits = after(hex + TOKEN_DIGITS, "&nonce=");
	if (!digits || !digits_parse(digits, UINT32_MAX, &nonce) ||
	    sodium_hex2bin((__u8 *)&token, sizeof(token), hex, TOKEN_DIGITS, NULL, NULL, NULL))
		return false;
	*submission = (struct submission){ token, htobe32(nonce) };
	return true;
}
