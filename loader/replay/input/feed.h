/* Frames in order of time, from wherever they come. */
#pragma once

#include "base/address.h"

struct arrival {
	__u64 at_ns;	   /* since the epoch; never before the last one's */
	const __u8 *frame; /* Ethernet, at its wire length; good until the next call */
	__u32 length;
	__u32 unsaved; /* so many of its last bytes were not captured, and are zeros */
	bool sent;     /* by the host that --to names, so it does not arrive at all */
};

struct feed {
	/* Returns 1 for an arrival, 0 at the end, or a negative errno. */
	int (*next)(struct feed *feed, struct arrival *arrival, struct error *err);
	/* Frees the feed. */
	void (*close)(struct feed *feed);
	double progress; /* from 0 to 1, or negative if the size is unknown */
	/* Each frame stands for a line of a log: one packet, one connection and one request. */
	bool of_requests;
	/* Lines for the operator, complete once next() has returned 0. */
	char **notes;
	size_t note_count;
};

struct feed_options {
	__u16 port;		 /* that a log's requests went to */
	const struct prefix *to; /* if given, only captured packets to these prefixes */
	int to_count;
};

/* Captures or access logs, merged by time. "-" is stdin. */
int feed_open_files(const char *const *paths, int count, const struct feed_options *options,
		    struct feed **feed, struct error *err);

void feed_note(struct feed *feed, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Frees its notes too. @feed may be NULL. */
void feed_close(struct feed *feed);

#define REQUEST_FRAME_BYTES 128

/* A frame that counts as a packet, a connection and a request. Returns its length. */
__u32 feed_request_frame(__u8 frame[REQUEST_FRAME_BYTES], const struct prefix *source, __u16 port);
