/* The packets of one pcap or pcapng file, as Ethernet frames. */
#pragma once

#include "replay/input/direction.h"
#include "replay/input/feed.h"
#include "replay/input/input.h"

/* The longest IP packet behind two tags. A test run takes little more. */
#define CAPTURE_FRAME_BYTES (14 + 2 * 4 + 40 + 65535)

struct capture {
	__u64 at_ns; /* of the packet last read; never before the one before */
	bool ended;

	struct input *input;
	struct pcap *pcap;
	const struct link_type *link;
	struct pcap_pkthdr *header;
	const __u8 *bytes;
	__u64 packets, early, shallow, oversized;
};

/* Takes over @input's stream. Close @capture whatever it returns. */
int capture_open(struct capture *capture, struct input *input, struct error *err);
void capture_close(struct capture *capture);

/* Moves to the next packet, or sets @ended and leaves notes in @feed. */
int capture_read(struct capture *capture, struct feed *feed, struct error *err);

/* Gives the packet last read, at its wire length. It is rebuilt in @buffer if it has to be. */
enum direction capture_frame(struct capture *capture, __u8 buffer[CAPTURE_FRAME_BYTES],
			     struct arrival *arrival);
