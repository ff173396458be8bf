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

static bool solution_parse(const char *hex, const char *separator, struct submission *submission)
{
	const char *digits;
	struct token token;
	__u64 nonce;

	if (!hex || strspn(hex, "0123456789abcdef") != TOKEN_DIGITS)
		return false;
	digits = after(hex + TOKEN_DIGITS, separator);
	if (!digits || !digits_parse(digits, UINT32_MAX, &nonce) ||
	    sodium_hex2bin((__u8 *)&token, sizeof(token), hex, TOKEN_DIGITS, NULL, NULL, NULL))
		return false;
	*submission = (struct submission){ token, htobe32(nonce) };
	return true;
}

bool submission_parse(const char *target, struct submission *submission)
{
	return solution_parse(after(target, SUBMISSION_PATH "?token="), "&nonce=", submission);
}

bool pass_parse(const char *value, size_t length, struct submission *pass)
{
	char text[TOKEN_DIGITS + sizeof(".4294967295")] = "";

	return length && length < sizeof(text) &&
	       solution_parse(memcpy(text, value, length), ".", pass);
}
