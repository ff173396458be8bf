/* What commands and the service tell each other. It lasts with the state; no program reads it. */
#pragma once

#include "maps/layout.h"

#define MAX_FAULTS 24

/* Something that the policy asks for, and that is not happening. */
struct fault {
	char check[16]; /* a fixed word, for scripts and metrics */
	char text[496]; /* the cause, then the remedy */
};

struct faults {
	__u64 count;
	struct fault items[MAX_FAULTS];
};

#define HITS_TEXT_BYTES 96
#define TOP_REQUESTS 32

/* The requests of one client, or for one path. No count is too high. */
struct hits {
	__u64 score; /* fading with time */
	__u64 passed, refused;
	__u32 passed_per_s, refused_per_s;
	__u32 length;
	char text[HITS_TEXT_BYTES]; /* any bytes, not terminated */
	__u32 pad;
};

/* The heaviest first. Unused ones have no length. */
struct top_requests {
	struct hits clients[TOP_REQUESTS];
	struct hits paths[TOP_REQUESTS];
};

/* The interface was not attached. */
#define UNDO_JOINED 0xff

struct control {
	/* Written under the instance's lock. */
	__u32 newest;	/* the generation that the other hooks serve */
	__u32 detached; /* on purpose, so that nothing puts it back */
	__u32 undo_id;	/* the program before a change that waits to be confirmed, or 0 */
	__u8 undo_modes[MAX_IFACES]; /* of each interface before the last change, or UNDO_JOINED */
	__u32 attended;		     /* raised by each `attach` of a policy, and each `confirm` */
	__u8 unconfirmed[DIGEST_BYTES]; /* the last policy on trial, unless it was confirmed */

	/* A command raises `asked`. The service sets `done` to what it had read before it began. */
	struct request {
		__u32 asked;
		__u32 done;
		__u32 status;
		char output[4084];
	} reload, reopen;

	__u64 heartbeat_ns;   /* of the service's loop */
	__u64 faults_version; /* odd while they are written */
	struct faults faults;
	__u64 requests_ns; /* when those were written, or 0 during that */
	struct top_requests requests;
};
ASSERT_SIZE(struct control, 29256);
