/* The web server asks about each request, and the program's buckets, groups and bans answer. */
#pragma once

#include "policy/lists/ranges.h"
#include "service/daemon.h"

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
