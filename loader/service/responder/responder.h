/* The busy page and the challenge, for connections that a limit diverts. */
#pragma once

#include "service/daemon.h"
#include "service/responder/page_files.h"

/* The messages between the two halves. Each is told from the others by its size. */

/* To the daemon, and back with `added` set. The group and the time are not the worker's to say. */
struct member_message {
	__u64 request;
	struct address address;
	__u32 listener;
	__u16 ipv6;
	__u16 added;
};

/* To the daemon: what has happened since the last one. */
struct tally_message {
	__u64 counts[MAX_LISTENERS][RESPONDER_ANSWERS];
};

int responder_work(const struct policy *policy, struct event_base *loop, struct error *err);
