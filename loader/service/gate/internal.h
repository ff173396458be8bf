/*
 * The web server asks about each request, and the program's buckets, groups and bans answer.
 *
 * In the daemon, gate.c owns the sockets and the key, and signs.c says when the gate is not doing
 * its job. In the worker, a question comes by HTTP (forward_auth.c) or by SPOP (agent.c, spoe.c),
 * becomes a struct gate_request (request.c), is judged by the limits (judge.c) and by the origin's
 * room (admission.c), and is counted and given its page (outcome.c).
 */
#pragma once

#include "maps/control.h"
#include "policy/lists/ranges.h"
#include "service/attacks/senders.h"
#include "service/daemon.h"
#include "service/origin/origin.h"

/* The messages between the two halves. */

#define MAX_INSIDE_RANGES 256

/* To the worker, after its pages. The program rides on it. */
struct gate_setup {
	__u8 key[TOKEN_KEY_BYTES];
	/* This host and its other networks, whose addresses stand for many clients. Merged. */
	__u32 inside_count;
	struct range inside[MAX_INSIDE_RANGES];
};

/* The descriptors that the worker starts with, from WORKER_FIRST_FD on. */
enum gate_fd {
	GATE_FD_ANSWERS,
	GATE_FD_ORIGIN,
	GATE_FD_LISTEN,
	GATE_FD_SPOE, /* only if the policy has it */
	GATE_FDS,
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

extern const char *const gate_answer_names[GATE_ANSWERS];

static inline bool gate_refuses(enum gate_answer answer)
{
	return answer >= GATE_BUSY;
}

/* That requests are not being judged as the policy means. Each has its message in signs.c. */
enum gate_sign {
	SIGN_PROGRAM_FAILS,
	SIGN_WORKER_STUCK,
	SIGN_UNCHECKED,
	SIGN_STRANGER,
	SIGN_NAMELESS,
	SIGN_RELAYED,
	SIGN_OLD_SNIPPET,
	SIGN_PASSWORD_FIRST,
	SIGN_NO_ANSWERS,
	SIGN_PAGE_TOO_LARGE,
	GATE_SIGNS,
};

#define REFERENCE_BYTES 6
/* In a second, for single clients. The rest share one for each limit, and one for no limit. */
#define CLIENT_REFERENCES 20
#define MAX_REFERENCES (CLIENT_REFERENCES + MAX_LIMITS + 1)

/* What a page's reference stands for. */
struct gate_reference {
	__u8 id[REFERENCE_BYTES];
	__u8 answer;
	__u8 limit;	      /* or MAX_LIMITS */
	struct prefix client; /* of length 0 if it is shared */
	struct hits host, path;
};

/* To the daemon: what has happened in the last second. */
struct gate_report {
	__u64 answers[GATE_ANSWERS];
	struct sender_buckets refused_senders;
	__u64 unchecked;     /* as nginx's modules have counted */
	__u64 relayed;	     /* from an allowed or private address that spoke for another */
	__u32 modules;	     /* that are connected now */
	__u32 health_checks; /* by web servers */
	__u32 signs;	     /* a bit for each */
	int error;	     /* of the program */
	struct prefix relay, stranger; /* the last such; a peer that is not trusted */
	struct origin_report origin;
	__u32 reference_count;
	struct gate_reference references[MAX_REFERENCES];
};

_Static_assert(sizeof(struct gate_report) != sizeof(struct top_requests), "told apart by size");

int gate_work(const struct policy *policy, struct event_base *loop, struct error *err);

/* signs.c */

struct gate_signs {
	struct error texts[GATE_SIGNS];
	__u64 until_ns[GATE_SIGNS];
	__u64 quiet_since_ns;  /* no question has come since */
	__u64 heard_ns;	       /* when a web server was last in touch */
	__u64 site_packets;    /* as last counted */
	__u64 unheard_packets; /* since then */
	bool has_baseline;     /* site_packets has been counted since the last question */
	bool was_asked, bypassed;
};

void gate_signs_read(struct gate_signs *signs, const struct generation *gen,
		     const struct gate_report *report);
void gate_sign_raise(struct gate_signs *signs, enum gate_sign sign,
		     const struct gate_report *report);
/* The new policy may have mended what they were about. */
void gate_signs_follow(struct gate_signs *signs);
void gate_signs_diagnose(const struct gate_signs *signs, const struct gate_section *section,
			 struct faults *faults);
