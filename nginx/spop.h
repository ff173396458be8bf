/*
 * The frames of SPOP 2.0, HAProxy's protocol for offload agents. The nginx module speaks it too, so
 * the gate needs one protocol for both. This header needs nothing of nginx or of the service.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define SPOP_VERSION "2.0"
/* Without its length. So a connection's first byte is 0, which no HTTP request's is. */
#define SPOP_MAX_FRAME_BYTES (1 << 20)
#define SPOP_LENGTH_BYTES 4
#define SPOP_MAX_NUMBER_BYTES 10
/* Room for all of a frame that is not a text: its header, and a dozen short names and numbers. */
#define SPOP_OVERHEAD_BYTES 512

/* The messages that the gate knows. docs/reference/gate-protocol.md lists their arguments. */
#define SPOP_REQUEST "xdplimit-request"
#define SPOP_ANSWER "xdplimit-answer"
#define SPOP_MODULE "xdplimit-module"
/* The only variable of an ACK that tells the module to wait for a second one. */
#define SPOP_HELD "held"

enum spop_frame_type {
	SPOP_HELLO = 1,
	SPOP_DISCONNECT = 2,
	SPOP_NOTIFY = 3,
	SPOP_AGENT_HELLO = 101,
	SPOP_AGENT_DISCONNECT = 102,
	SPOP_ACK = 103,
};

#define SPOP_FLAG_FIN 1
/* HAProxy counts frames from 1. The module gives this to a frame that needs no ACK. */
#define SPOP_UNACKNOWLEDGED 0

#define SPOP_SET_VAR 1
#define SPOP_SET_VAR_ARGUMENTS 3
#define SPOP_SCOPE_TRANSACTION 2

enum spop_type {
	SPOP_NULL,
	SPOP_BOOLEAN,
	SPOP_INT32,
	SPOP_UINT32,
	SPOP_INT64,
	SPOP_UINT64,
	SPOP_IPV4,
	SPOP_IPV6,
	SPOP_STRING,
	SPOP_BINARY,
};

struct spop_text {
	const uint8_t *bytes;
	size_t length;
};

struct spop_value {
	enum spop_type type;
	uint64_t number;       /* of a boolean or an integer, and otherwise 0 */
	struct spop_text text; /* of an address, a string or a binary, and otherwise empty */
};

/* After a failure it is at its end and reads zeros, so a caller may check once, when it is done. */
struct spop_reader {
	const uint8_t *at, *end;
	bool failed;
};

struct spop_frame {
	uint8_t type;
	uint64_t stream, id;
	struct spop_reader payload;
};

static inline bool spop_has_more(const struct spop_reader *in)
{
	return in->at < in->end;
}

static inline void spop_fail(struct spop_reader *in)
{
	in->at = in->end;
	in->failed = true;
}

static inline struct spop_text spop_read_bytes(struct spop_reader *in, uint64_t length)
{
	struct spop_text text = { in->at, 0 };

	if (length > (uint64_t)(in->end - in->at)) {
		spop_fail(in);
		return text;
	}
	text.length = length;
	in->at += length;
	return text;
}

static inline uint8_t spop_read_byte(struct spop_reader *in)
{
	if (spop_has_more(in))
		return *in->at++;
	spop_fail(in);
	return 0;
}

static inline uint32_t spop_read_word(struct spop_reader *in)
{
	uint32_t word = 0;

	for (size_t i = 0; i < sizeof(word); i++)
		word = word << 8 | spop_read_byte(in);
	return word;
}

/* A first byte under 240 is all of it. Later ones add seven bits each, up to one under 128. */
static inline uint64_t spop_read_number(struct spop_reader *in)
{
	uint64_t number = spop_read_byte(in);

	if (number < 240)
		return number;
	for (int shift = 4; shift < 64; shift += 7) {
		uint64_t byte = spop_read_byte(in);

		number += byte << shift;
		if (byte < 128)
			return number;
	}
	spop_fail(in);
	return 0;
}

static inline struct spop_text spop_read_text(struct spop_reader *in)
{
	return spop_read_bytes(in, spop_read_number(in));
}

static inline struct spop_value spop_read_value(struct spop_reader *in)
{
	uint8_t head = spop_read_byte(in);
	struct spop_value value = { head & 0xf, 0, { in->at, 0 } };

	if (value.type == SPOP_BOOLEAN)
		value.number = head >> 4 & 1;
	else if (value.type >= SPOP_INT32 && value.type <= SPOP_UINT64)
		value.number = spop_read_number(in);
	else if (value.type == SPOP_IPV4)
		value.text = spop_read_bytes(in, 4);
	else if (value.type == SPOP_IPV6)
		value.text = spop_read_bytes(in, 16);
	else if (value.type == SPOP_STRING || value.type == SPOP_BINARY)
		value.text = spop_read_text(in);
	else if (value.type != SPOP_NULL)
		spop_fail(in);
	return value;
}

static inline bool spop_text_is(struct spop_text text, const char *word)
{
	return text.length == strlen(word) && !memcmp(text.bytes, word, text.length);
}

/*
 * Takes the next frame from @in. False if it has not all come yet; or if it is too large or a
 * fragment, which fails @in.
 */
static inline bool spop_read_frame(struct spop_reader *in, struct spop_frame *frame)
{
	struct spop_reader rest = *in, *payload = &frame->payload;
	uint32_t length = spop_read_word(&rest), flags;
	struct spop_text body;

	if (!rest.failed && length > SPOP_MAX_FRAME_BYTES)
		spop_fail(in);
	body = spop_read_bytes(&rest, length);
	if (rest.failed || in->failed)
		return false;
	*in = rest;
	*payload = (struct spop_reader){ body.bytes, body.bytes + body.length, false };
	frame->type = spop_read_byte(payload);
	flags = spop_read_word(payload);
	frame->stream = spop_read_number(payload);
	frame->id = spop_read_number(payload);
	if (payload->failed || flags != SPOP_FLAG_FIN)
		spop_fail(in);
	return !in->failed;
}

/* Each of the rest writes at @at, where the caller has made room, and returns the end. */

static inline uint8_t *spop_put_word(uint8_t *at, uint32_t word)
{
	for (int shift = 24; shift >= 0; shift -= 8)
		*at++ = word >> shift;
	return at;
}

static inline uint8_t *spop_put_number(uint8_t *at, uint64_t number)
{
	if (number >= 240) {
		*at++ = number | 240;
		for (number = (number - 240) >> 4; number >= 128; number = (number - 128) >> 7)
			*at++ = number | 128;
	}
	*at++ = number;
	return at;
}

static inline uint8_t *spop_put_text(uint8_t *at, const void *bytes, size_t length)
{
	at = spop_put_number(at, length);
	if (length)
		memcpy(at, bytes, length);
	return at + length;
}

/* The start of a named value. */
static inline uint8_t *spop_put_name(uint8_t *at, const char *name, enum spop_type type)
{
	at = spop_put_text(at, name, strlen(name));
	*at++ = type;
	return at;
}

static inline uint8_t *spop_put_integer(uint8_t *at, const char *name, uint64_t number)
{
	return spop_put_number(spop_put_name(at, name, number >> 32 ? SPOP_UINT64 : SPOP_UINT32),
			       number);
}

static inline uint8_t *spop_put_string(uint8_t *at, const char *name, const void *bytes,
				       size_t length)
{
	return spop_put_text(spop_put_name(at, name, SPOP_STRING), bytes, length);
}

static inline uint8_t *spop_begin_frame(uint8_t *at, enum spop_frame_type type, uint64_t stream,
					uint64_t id)
{
	at += SPOP_LENGTH_BYTES;
	*at++ = type;
	return spop_put_number(spop_put_number(spop_put_word(at, SPOP_FLAG_FIN), stream), id);
}

static inline uint8_t *spop_end_frame(uint8_t *start, uint8_t *end)
{
	spop_put_word(start, end - start - SPOP_LENGTH_BYTES);
	return end;
}

/* Either side's greeting, which differs only in the name of its first item. */
static inline uint8_t *spop_put_hello(uint8_t *start, enum spop_frame_type type,
				      uint32_t frame_bytes)
{
	uint8_t *at = spop_begin_frame(start, type, 0, 0);

	at = spop_put_string(at, type == SPOP_HELLO ? "supported-versions" : "version",
			     SPOP_VERSION, strlen(SPOP_VERSION));
	at = spop_put_integer(at, "max-frame-size", frame_bytes);
	at = spop_put_string(at, "capabilities", "pipelining", strlen("pipelining"));
	return spop_end_frame(start, at);
}
