#include "service/responder/challenge.h"

#include <endian.h>
#include <sodium.h>
#include <string.h>

#include "base/units.h"
#include "base/util.h"

#define TOKEN_DIGITS (2 * sizeof(struct token))

/* What a pass is signed for, in place of an address. */
static const struct prefix any_source;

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

struct challenger *challenger_new(__u32 difficulty)
{
	struct challenger *challenger = must(calloc(1, sizeof(*challenger)));

	randombytes_buf(challenger->key, sizeof(challenger->key));
	challenger->difficulty = difficulty;
	return challenger;
}

static struct token sign(const __u8 key[TOKEN_KEY_BYTES], __u64 serial, __u64 until_ns,
			 const struct prefix *source)
{
	const __u64 words[] = { serial, until_ns, source->address.high, source->address.low,
				source->ipv6 };
	struct token token = { serial, until_ns };

	crypto_generichash(token.signature, sizeof(token.signature), (const __u8 *)words,
			   sizeof(words), key, TOKEN_KEY_BYTES);
	return token;
}

static __u64 *spent_word(struct challenger *challenger, __u64 serial)
{
	return &challenger->spent[serial % TOKEN_WINDOW / 64];
}

struct token challenge_issue(struct challenger *challenger, const struct prefix *source,
			     __u64 now_ns)
{
	__u64 serial = challenger->next_serial++;

	*spent_word(challenger, serial) &= ~(1ULL << serial % 64);
	return sign(challenger->key, serial, now_ns + TOKEN_LIFE_NS, source);
}

static bool shows_work(const struct submission *submission, __u32 difficulty)
{
	__be32 hash[crypto_hash_sha256_BYTES / sizeof(__be32)];

	crypto_hash_sha256((__u8 *)hash, (const __u8 *)submission, sizeof(*submission));
	return !(be32toh(hash[0]) >> (32 - difficulty));
}

static enum responder_answer judge_proof(const __u8 key[TOKEN_KEY_BYTES],
					 const struct submission *submission,
					 const struct prefix *source, __u32 difficulty,
					 __u64 now_ns)
{
	struct token token = submission->token;
	struct token genuine = sign(key, token.serial, token.until_ns, source);

	if (sodium_memcmp(&token, &genuine, sizeof(token)))
		return PROOF_INVALID;
	if (now_ns >= token.until_ns)
		return PROOF_EXPIRED;
	return shows_work(submission, difficulty) ? PROOF_GOOD : PROOF_WEAK;
}

enum responder_answer challenge_redeem(struct challenger *challenger,
				       const struct submission *submission,
				       const struct prefix *source, __u64 now_ns)
{
	enum responder_answer proof =
		judge_proof(challenger->key, submission, source, challenger->difficulty, now_ns);
	__u64 serial = submission->token.serial;
	__u64 *spent = spent_word(challenger, serial), bit = 1ULL << serial % 64;

	if (proof != PROOF_GOOD)
		return proof;
	if (challenger->next_serial - serial > TOKEN_WINDOW)
		return PROOF_EXPIRED;
	if (*spent & bit)
		return PROOF_REPLAYED;
	*spent |= bit;
	return PROOF_GOOD;
}

struct token pass_issue(const __u8 key[TOKEN_KEY_BYTES], __u64 until_ns)
{
	__u64 serial;

	randombytes_buf(&serial, sizeof(serial));
	return sign(key, serial, until_ns, &any_source);
}

bool pass_is_good(const __u8 key[TOKEN_KEY_BYTES], const struct submission *pass, __u32 difficulty,
		  __u64 now_ns)
{
	return judge_proof(key, pass, &any_source, difficulty, now_ns) == PROOF_GOOD;
}
