/* The policy as load-time constants, which the loader folds into the program. */
#pragma once

#include "maps/gate.h"
#include "maps/pkt_event.h"
#include "maps/queue.h"
#include "maps/tcp/flow.h"

enum count {
	COUNT_PACKETS,
	COUNT_BYTES,
	COUNT_CONNECTIONS,
	COUNT_REQUESTS,
	COUNT_OPEN_CONNECTIONS,
};

enum per {
	PER_SOURCE,
	PER_FLOW,
	PER_DESTINATION,
	PER_GROUP,
	PER_ALL,
};

enum action {
	ACTION_DROP,
	ACTION_RESET,
	ACTION_REDIRECT,
	ACTION_DIVERT,
	ACTION_VERIFY,
	ACTION_CHALLENGE,
};

/* Where a limit is met. */
enum venue {
	AT_DRIVER,
	AT_GATE,
};

/* What a packet is. The parser and flow_standing() set them; a match may require some. */
enum pkt_flag {
	PKT_F_IPV6 = 1 << 0, /* its source is */
	PKT_F_FRAGMENT = 1 << 1,
	PKT_F_PORTLESS = 1 << 2, /* a fragment that does not reach its ports */
	PKT_F_PORTS = 1 << 3,
	PKT_F_OPENS = 1 << 4, /* a TCP SYN without ACK, or a QUIC Initial */
	PKT_F_REQUEST = 1 << 5,
	PKT_F_IP = 1 << 6,    /* its addresses are known */
	PKT_F_NAT64 = 1 << 7, /* it came as IPv6, and its source is the IPv4 address inside */
	PKT_F_ESTABLISHED = 1 << 8,
	PKT_F_SOCKET =
		1 << 9, /* it stands for a SYN that is gone, of which only the tuple is known */
	PKT_F_COMPLETES = 1 << 10, /* a handshake, or the start of a UDP flow */
	PKT_F_UNSEEN = 1 << 11,	   /* it counts as established, since we would not see an answer */
	PKT_F_CLOSED = 1 << 12,	   /* nothing listens for it */
	PKT_F_LOCAL = 1 << 13,	   /* it is in no flow, and for one of the host's addresses */
	PKT_F_JUDGED = 1 << 14,	   /* it has been given its standing */
	/* No match or sample has these. */
	PKT_F_EVIDENCE = 1 << 16,     /* its evidence has been found */
	PKT_F_FINAL_ACK = 1 << 17,    /* of a handshake that this side has answered */
	PKT_F_VERIFYING = 1 << 18,    /* a SYN, while SYNs are being verified */
	PKT_F_WANTS_COOKIE = 1 << 19, /* a SYN whose sender seems unable to answer a challenge */
	PKT_F_ONE_WAY_ACK = 1 << 20, /* the first segment after a SYN whose answer we did not see */
	PKT_F_RENUMBERED = 1 << 21,  /* a SYN that got a new number by answering a challenge */
};

enum tcp_flag {
	TCP_F_FIN = 1 << 0,
	TCP_F_SYN = 1 << 1,
	TCP_F_RST = 1 << 2,
	TCP_F_ACK = 1 << 4,
};

/* Entries of config.ranges or config.prefixes. */
struct run {
	__u16 first;
	__u16 count;
};

/* Most runs have one range, so the first is repeated here, where it takes no index to find. */
struct range_run {
	struct run run;
	struct port_range first;
};

struct prefix_config {
	struct address address;
	struct address mask;
	__u32 ipv6;
	__u32 pad;
};

struct match_config {
	__u64 protocols[4]; /* a bit for each IP protocol */
	__u64 groups;	    /* the source is in one of these, if any are given */
	__u64 except;
	__u64 payload[2]; /* as the bytes lie in memory, under this mask: */
	__u64 payload_mask[2];
	struct range_run ports;
	struct range_run source_ports;
	struct range_run lengths;
	struct range_run ttls;
	struct run sources;
	struct run destinations;
	__u16 flags;
	__u16 unset_flags;
	__u8 tcp_flags;
	__u8 tcp_flags_mask;
	__u8 payload_offset;
	__u8 payload_end; /* 0 for no such condition */
	__u8 any_protocol;
	__u8 unrolled; /* or else it is interpreted, to keep a huge policy's program small */
};

struct class_config {
	struct match_config match; /* of a tier or a share */
	__u32 period_ms;
	__u32 class_id; /* the clock that it keeps across policy changes */
};

struct penalty_config {
	__u64 within_ms;
	__u64 for_ms;
	__u32 after;		 /* 0 for none */
	__u32 trusts_handshakes; /* only what cannot be forged earns it */
};

struct limit_config {
	struct class_config classes[MAX_CLASSES]; /* classes[0].match is the limit's own */
	struct address masks[2]; /* how much of an address names a bucket: IPv4, IPv6 */
	__u32 sets;
	__u32 limit_id;
	__u32 largest_cost; /* of one packet, in the limit's unit */
	__u32 serial;	    /* of its table */
	__u32 queue;
	__u32 max_wait_ms;
	__u16 divert_port;
	__u8 clustered;
	__u8 displaces; /* a full queue gives up its oldest packet */
	__u8 nr_classes;
	__u8 count;
	__u8 per;
	__u8 observe;
	__u8 has_shares; /* the other classes are shares, not tiers */
	__u8 slices;	 /* 0 for a bucket */
	__u8 action;
	__u8 at;
	__u8 same_match; /* the first limit that matches the same packets; maybe itself */
	__u8 prefetched; /* its set is fetched together with those of other limits */
	__u8 group_count;
	__u8 groups[GROUP_COUNT]; /* those of its match, in order */
	struct penalty_config penalty;
};

/* What the policy uses anywhere. Code that serves any limit is loaded only for these. */
enum feature {
	FEATURE_SHARES = 1 << 0,
	FEATURE_WINDOWS = 1 << 1,
	FEATURE_PENALTIES = 1 << 2,
	FEATURE_RESET = 1 << 3,
	FEATURE_REDIRECT = 1 << 4,
	FEATURE_DESTINATIONS = 1 << 5,
	FEATURE_QUEUES = 1 << 6,
	FEATURE_OPEN = 1 << 7,
	FEATURE_KNOWN = 1 << 8,
	FEATURE_TRUST = 1 << 9,
	FEATURE_TRUST_SEGMENTS = 1 << 10, /* on a limit that counts more than handshakes */
	FEATURE_DIVERT = 1 << 11,
	FEATURE_CLUSTER = 1 << 12,
	FEATURE_QUIC = 1 << 13,
	FEATURE_REQUESTS = 1 << 14,
	FEATURE_GROUPS = 1 << 15,
	FEATURE_LATER_LIMITS = 1 << 16, /* beyond DIRECT_LIMITS */
	FEATURE_REPLICA = 1 << 17,
	FEATURE_SOURCES = 1 << 18,
	FEATURE_HEADERS = 1 << 19, /* lengths, TTLs, and TCP's flags and numbers */
	FEATURE_PAYLOAD = 1 << 20,
	FEATURE_FLOWS = 1 << 21,
	FEATURE_VERIFY_TCP = 1 << 22,
	FEATURE_VERIFY_DNS = 1 << 23,
	FEATURE_GATE = 1 << 24,
	FEATURE_ADAPTIVE = 1 << 25,
	FEATURE_TRIES = 1 << 26,
	FEATURE_COOKIES = 1 << 27, /* it verifies TCP, and the kernel has SYN cookies */
};

#define FEATURES_WITH_SOCKETS (FEATURE_OPEN | FEATURE_KNOWN | FEATURE_TRUST)
#define FEATURES_WITH_SYN_NOTES (FEATURES_WITH_SOCKETS | FEATURE_DIVERT | FEATURE_QUIC)

/* In a packet's groups, beyond those of the policy. */
#define GROUP_BANNED (1ULL << 63)

/* A CPU that is swamped with packets does only this part of its dearest work on them. */
#define SWAMPED_SHARE 8

#define RANGE_POOL 2048
#define PREFIX_POOL 512

/* Flows are followed only where some limit asks about them. */
struct tracking {
	struct range_run ports; /* of this side */
	__u32 on;
};

#define MAX_INGRESSES 32

/* What a packet's context says that it came in by: a joined interface, or a port of that bond. */
struct ingress {
	__u32 ifindex;
	__u32 place; /* in manifest.ifaces */
};

struct config {
	struct secret secret;
	struct flow_secret flow_secret;
	__u64 tick_ns;
	__u64 wall_offset_ns; /* from CLOCK_MONOTONIC */
	__u64 netns_cookie;
	__u64 allow;
	__u64 deny;
	__u32 features;
	__u32 ifindex;
	__u32 trie_groups;	/* a bit for each with `map: true` */
	__u32 known_flags;	/* no limit asks whether a packet without these is `known` */
	__u32 samples_per_tick; /* on each CPU */
	__u32 socket_checks_per_tick;
	__u32 resends_per_tick;
	__u32 swamping_per_tick;
	__u32 generation;
	__u32 required_flags; /* no limit but `fragments` matches a packet without these */
	__u32 flow_sets;
	__u32 answer_batch; /* each CPU takes so many of `answers` at a time, */
	__u32 answer_batches_per_s;
	struct tracking tracked_tcp, tracked_udp, tracked_others;
	struct tracking asked_udp;	   /* the part that limits ask about, without `adaptive` */
	__u16 site_ports[MAX_PORT_RANGES]; /* a ban on one holds at the gate */
	__u8 site_port_count;
	__u8 ingress_count; /* 0 unless interfaces are joined */
	__u8 raw_ip_count;
	__u8 payload_bytes; /* no match looks further */
	__u8 proof_limit;   /* the limit that proofs are counted under */
	__u8 limit_count;
	__u8 nr_limits;	       /* limit_count, and the fragment bucket */
	__u8 first_prefetched; /* or nr_limits */
	__u8 drop_unparsed; /* there is something that fragments and odd frames could get around */
	__u8 observe;	    /* refuse nothing */
	__u8 simulated;	    /* take the time from `simulation` */
	__u8 samples_all;
	__u8 has_shapes;   /* see bpf/parse/shape.h */
	__u8 has_deadline; /* see settings.deadline_ns */
	__u8 chained;	   /* it is one of a dispatcher's programs */
	__u8 weak_memory;  /* the CPU may reorder loads, or stores, among themselves */
	__u8 group_count;
	__u8 asks_where_syns_go; /* a limit with `listening` can match one */
	__u8 asks_if_udp_is_established;
	__u8 credits_fragments;
	__u8 guards_observe;	       /* the guards only observe, since all that they guard does */
	__u64 group_tags[GROUP_COUNT]; /* hashes of the names, which outlast the numbering */
	__u32 raw_ip_ifindexes[MAX_IFACES]; /* of those whose packets have no link header */
	struct ingress ingresses[MAX_INGRESSES];
	struct limit_config limits[LIMIT_COUNT];
	struct port_range ranges[RANGE_POOL];
	struct prefix_config prefixes[PREFIX_POOL];
};

/* What stands in for the world when a program is only ever test-run. */
struct simulation {
	__u64 now_ns;
	__u64 lag_ns;  /* odd-numbered CPUs run this far behind */
	__u64 genuine; /* TCP packets come from their sources, and handshakes complete */
	/* The program writes these. */
	struct pkt_event seen;
	struct queue_meta meta;
};

/* What userspace tells a program once it is loaded. */
struct settings {
	struct simulation simulation;
	__u64 deadline_ns; /* after which an unconfirmed program passes everything, or 0 */
	__u8 classes[MAX_LIMITS][2]; /* in the dynset, of each limit's penalty: IPv4, IPv6 */
};

ASSERT_SIZE(struct settings, 160);
