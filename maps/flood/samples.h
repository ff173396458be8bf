/* What floods are found from. */
#pragma once

#include "maps/config.h"
#include "maps/flood/live_limits.h"

/* Two seconds' worth at least. */
#define SAMPLE_RING 16384
#define RESERVOIR_SAMPLES 4096
#define LAYOUT2_LIVE_LIMITS 4
#define CAPTURES_PER_S 1000
#define CAPTURED_BYTES 1518
#define CAPTURE_RING_BYTES (2 << 20)

/* Of an IP packet. CPUs write these without a lock, so a reader may meet one that is torn. */
struct pkt_sample {
	__u64 fields[PKT_FIELDS];
	__u64 at_ns;
	__u64 weight; /* how many packets it stands for */
	__u32 tcp_seq;
	__u32 length; /* of the frame */
	__u16 flags;
	__u16 payload_at; /* in the frame */
	__u8 reason;
	__u8 evidence;
	__u8 pad[2];
};

struct samples {
	__u64 taken;	/* the next goes at this, modulo the ring */
	__u64 thinning; /* one in 2^this of the top talkers' samples is taken */
	__u64 thinned_ns;
	__u64 capture_until_ns;
	__u32 capture_refused; /* only those */
	__u32 capture_limit;   /* only those that it refused, unless this is NO_LIMIT */
	__u64 pad[3];
	struct live_limit layout2_limits[LAYOUT2_LIVE_LIMITS];
	struct pkt_sample ring[SAMPLE_RING];
};

ASSERT_SIZE(struct samples, 2501120);

struct captured {
	__u64 at_ns;
	__u32 length; /* of the whole frame */
	__u8 reason;
	__u8 limit;
	__u8 frame[CAPTURED_BYTES];
	bool raw_ip; /* it has no Ethernet header */
};

/* A fair sample of any amount of traffic. No item weighs less than the threshold. */
struct reservoir {
	__u64 threshold;
	__u64 count;
	struct pkt_sample items[RESERVOIR_SAMPLES];
};

/* The two kinds are kept apart, so that one download cannot crowd out all else. */
struct traffic {
	__u64 duration_ns;
	__s64 unfinished;	/* SYNs, less the handshakes that were completed */
	struct reservoir flows; /* packets of conversations, which are taken to be honest */
	struct reservoir strays;
};

ASSERT_SIZE(struct traffic, 1245232);
