/* The web server asks about each request, and the program's buckets, groups and bans answer. */
#pragma once

#include "maps/gate.h"
#include "policy/lists/ranges.h"
#include "service/daemon.h"
#include "service/http/http.h"

/* The messages between the two halves. */

#define MAX_INSIDE_RANGES 256

/* To the worker, with a descriptor: each enum page_kind, and then the program. */
struct gate_setup {
	__u32 part;
	__u8 key[TOKEN_KEY_BYTES];
	/* This host and its other networks, whose addresses stand for many clients. Merged. */
	__u32 inside_count;
	struct range inside[MAX_INSIDE_RANGES];
};

enum gate_answer {
	GATE_ADMITTED,
	GATE_PASS, /* admitted, and excused a challenge */
	GATE_BUSY,
	GATE_CHALLENGE,
	GATE_FORBIDDEN, /* denied or banned */
	GATE_MALFORMED,
	GATE_ANSWERS,
};

/* To the daemon: what has happened in the last second. */
struct gate_report {
	__u64 answers[GATE_ANSWERS];
	/* Signs that the web server is not set up as it should be. */
	__u64 nameless; /* requests that did not say their client or URI */
	__u64 relayed;	/* from an allowed or private address that spoke for another */
	struct prefix relay, stranger; /* the last such; a peer that is not trusted */
	int error;		       /* of the program */
};

int gate_work(const struct policy *policy, struct event_base *loop, struct error *err);

/* A request as its client made it. */
struct gate_request {
	const struct http_request *asked;
	struct prefix client; /* 0.0.0.0 if it is not named */
	bool is_named;	      /* the web server gave both the client and the URI */
	bool is_relayed;      /* the client forwarded it for another */
	bool path_is_plain;   /* decoding did not change it, so no server can take it for another */
	struct request_text text;
	char room[HTTP_MAX_PROXIED_HEAD_BYTES + 16];
};

void gate_request_read(const struct http_request *asked, struct gate_request *request);

/*
 * @pass is the serial of a good pass, or NULL. Returns -EINVAL for a request that cannot be judged,
 * or else whether the pass excuses it from any limit.
 */
int gate_question_make(const struct policy *policy, const struct gate_request *request,
		       const __u64 *pass, struct gate_question *question);
