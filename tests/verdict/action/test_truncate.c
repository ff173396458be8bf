/* The truncated answer to a refused DNS query, byte for byte. */
#include <string.h>

#include "tests/support/rig.h"
#include "tests/support/wire.h"

#define TRUNCATING \
	"{answers: 1M/s, limits: [{name: a, match: {protocol: udp}, rate: 0/s, action: verify}]}"
#define UDP_BYTES 8
#define HEADER_BYTES 12

#define HEADER(flags, additionals) "\x12\x34" flags "\0\1\0\0\0\0\0" additionals
#define QUESTION "\3www\7example\3org\0\0\1\0\1"
/* With a payload size of 4,096, a version of 1, and every flag. */
#define ASKED(length) HEADER("\0\0", "\1") QUESTION "\0\0\x29\x10\0\0\1\xff\xff\0" length
/* With 1,232, and DO alone. */
#define ANSWERED(length) HEADER("\x82\0", "\1") QUESTION "\0\0\x29\x04\xd0\0\0\x80\0\0" length
#define COOKIE(length) "\0\x0a\0" length "(client)"
#define SHORT_COOKIE COOKIE("\x10") "(server)"
#define LONG_COOKIE COOKIE("\x28") "(a server's cookie of most size)"
#define SUBNET "\0\x08\0\7\0\1\x18\0\xc0\0\2"
#define NSID "\0\3\0\0"

struct exchange {
	const char *name;
	const char *query;
	size_t query_bytes;
	const char *answer;
	size_t answer_bytes;
};

#define EXCHANGE(name, query, answer)                                      \
	{                                                                  \
		name, query, sizeof(query) - 1, answer, sizeof(answer) - 1 \
	}

static const struct exchange exchanges[] = {
	EXCHANGE("RD brings RA, and AD goes", HEADER("\1\x20", "\0") QUESTION,
		 HEADER("\x83\x80", "\0") QUESTION),
	EXCHANGE("CD stays", HEADER("\0\x10", "\0") "\0\0\2\0\1",
		 HEADER("\x82\x10", "\0") "\0\0\2\0\1"),
	EXCHANGE("EDNS", ASKED("\0"), ANSWERED("\0")),
	EXCHANGE("no server's cookie", ASKED("\x0c") COOKIE("\x08"), ANSWERED("\0")),
	EXCHANGE("the shortest cookie", ASKED("\x14") SHORT_COOKIE, ANSWERED("\x14") SHORT_COOKIE),
	EXCHANGE("the longest cookie", ASKED("\x2c") LONG_COOKIE, ANSWERED("\x2c") LONG_COOKIE),
	EXCHANGE("a cookie too long",
		 ASKED("\x2d") COOKIE("\x29") "(a server's cookie of most size)+", ANSWERED("\0")),
	EXCHANGE("a cookie before others", ASKED("\x1f") SHORT_COOKIE SUBNET,
		 ANSWERED("\x14") SHORT_COOKIE),
	EXCHANGE("a cookie after others", ASKED("\x3b") NSID SUBNET LONG_COOKIE,
		 ANSWERED("\x2c") LONG_COOKIE),
	EXCHANGE("other options", ASKED("\x0f") NSID SUBNET, ANSWERED("\0")),
	EXCHANGE("a cookie past its record", ASKED("\x13") SHORT_COOKIE, ANSWERED("\0")),
	EXCHANGE("a cookie past the datagram", ASKED("\x14") COOKIE("\x10") "(server",
		 ANSWERED("\0")),
	EXCHANGE("a record that is not counted",
		 HEADER("\0\0", "\0") QUESTION "\0\0\x29\x10\0\0\0\0\0\0\0",
		 HEADER("\x82\0", "\0") QUESTION),
	EXCHANGE("a signature", HEADER("\0\0", "\1") QUESTION "\1k\0\0\xfa\0\xff\0\0\0\0\0\0",
		 HEADER("\x82\0", "\0") QUESTION),
};

static const struct shape ways[] = {
	{ .source = SOURCE_A },
	{ .source = SOURCE_V6 },
	{ .source = "64:ff9b::" SOURCE_A },
	{ .source = SOURCE_A, .tags = { ETH_P_8021Q }, .payload_length = 900 },
	{ .source = SOURCE_V6, .tags = { ETH_P_8021AD, ETH_P_8021Q }, .pppoe = PPPOE_PLAIN },
};

static struct frame query_of(struct shape way, const char *bytes, size_t size)
{
	way.port = 53;
	way.payload = bytes;
	way.payload_bytes = size;
	return frame_build(&way);
}

static void check_exchange(struct rig *rig, const struct shape *way, const struct exchange *it)
{
	struct frame query = query_of(*way, it->query, it->query_bytes), out;

	if (rig_send(rig, &query, &out) != XDP_TX || !wire_is_reply(&out, &query) ||
	    wire_transport_bytes(&out) != UDP_BYTES + it->answer_bytes ||
	    memcmp(&out.bytes[out.transport + UDP_BYTES], it->answer, it->answer_bytes) != 0)
		fail_msg("%s, from %s: the answer is wrong", it->name, way->source);
}

static void a_query_gets_its_question_and_its_cookie_back(void **state)
{
	__u64 sent = 0;

	rig_load(*state, TRUNCATING);
	for (const struct shape *way = ways; way < ways + ARRAY_SIZE(ways); way++)
		for (size_t i = 0; i < ARRAY_SIZE(exchanges); i++) {
			/* Zeros that are added to the datagram would complete that cookie. */
			if (way->payload_length && strstr(exchanges[i].name, "datagram"))
				continue;
			check_exchange(*state, way, &exchanges[i]);
			sent++;
		}
	assert_int_equal(rig_totals(*state).reasons[REASON_truncated].packets, sent);
}

static void answers_are_the_same_when_split(void **state)
{
	struct rig *rig = *state;

	for (rig->split = ETH_HLEN; rig->split < 120; rig->split += 35)
		a_query_gets_its_question_and_its_cookie_back(state);
}

/* Writes a message whose name has @name_bytes, in labels of @label, and returns its size. */
static size_t put_message(char *to, const char *around, size_t around_bytes, size_t name_bytes,
			  size_t label)
{
	const size_t rest = HEADER_BYTES + strlen(QUESTION);
	char *at = mempcpy(to, around, HEADER_BYTES);

	for (size_t left = name_bytes - 1, size; left; left -= size + 1) {
		size = left - 1 == label + 1 ? label - 1 : MIN(label, left - 1);
		*at++ = (char)size;
		at = (char *)memset(at, 0xf1, size) + size;
	}
	return (char *)mempcpy(at, around + rest, around_bytes - rest) - to;
}

static void names_of_every_length_are_answered(void **state)
{
	static const char asked[] = ASKED("\x37") SUBNET LONG_COOKIE;
	static const char answered[] = ANSWERED("\x2c") LONG_COOKIE;
	char query[512], answer[512];
	struct exchange it = { "a long name", query, 0, answer };
	struct frame too_long;

	rig_load(*state, TRUNCATING);
	for (size_t bytes = 3; bytes <= 255; bytes++) {
		size_t label = bytes == 255 ? 1 : 63;

		it.query_bytes = put_message(query, asked, sizeof(asked) - 1, bytes, label);
		it.answer_bytes = put_message(answer, answered, sizeof(answered) - 1, bytes, label);
		check_exchange(*state, &ways[bytes / 4 % 2], &it);
	}
	too_long = query_of(ways[0], query, put_message(query, asked, sizeof(asked) - 1, 256, 63));
	assert_int_equal(rig_reason(*state, &too_long), REASON_limited);
}

static void a_mangled_query_gets_a_sound_answer_or_none(void **state)
{
	__u64 seed = 1, answered = 0;

	rig_load(*state, TRUNCATING);
	for (int round = 0; round < 2000; round++) {
		const struct exchange *it = &exchanges[rig_random(&seed, ARRAY_SIZE(exchanges))];
		struct frame query = query_of(ways[round % 2], it->query,
					      it->query_bytes - rig_random(&seed, 8));
		struct frame out;

		query.bytes[query.length - 1 - rig_random(&seed, it->query_bytes - 8)] =
			rig_random(&seed, 64);
		if (rig_send(*state, &query, &out) == XDP_DROP)
			continue;
		assert_true(wire_is_reply(&out, &query));
		answered++;
	}
	assert_in_range(answered, 500, 1900);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_query_gets_its_question_and_its_cookie_back),
		RIG_TEST(answers_are_the_same_when_split),
		RIG_TEST(names_of_every_length_are_answered),
		RIG_TEST(a_mangled_query_gets_a_sound_answer_or_none),
	};

	rig_omit_unsupported_splits();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
