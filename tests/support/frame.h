/* Ethernet frames from a description. Checksums are left 0: the program reads none. */
#pragma once

#include <linux/if_ether.h>
#include <linux/types.h>
#include <netinet/in.h>
#include <stdbool.h>

/* A test run takes little more. */
#define FRAME_MAX_BYTES 60000

#define TCP_FIN 0x01
#define TCP_SYN 0x02
#define TCP_RST 0x04
#define TCP_PSH 0x08
#define TCP_ACK 0x10
#define TCP_ECN 0xc0

enum pppoe {
	PPPOE_NONE,
	PPPOE_PLAIN,
	PPPOE_COMPRESSED,
};

/* Whatever is left 0 takes its usual value. */
struct shape {
	const char *source; /* IPv4 or IPv6; without one, the frame holds only the payload */
	const char *destination;
	const char *mac;     /* the destination's six bytes */
	const char *payload; /* see PAYLOAD() */
	__u32 payload_bytes;
	__u32 length;	      /* of the frame, reached by adding zeros to the payload */
	__u32 payload_length; /* reached in the same way, unless the frame's is given */

	__u16 tags[4]; /* the type of each VLAN tag, outermost first */
	__u16 type;    /* Ethernet's, or PPP's protocol, for a frame with no source */
	enum pppoe pppoe;

	__u8 hop_limit;
	__u8 option_words;   /* IPv4 */
	__u8 extensions[12]; /* IPv6; see EXTENSIONS() */
	__u8 extension_count;
	bool more_fragments; /* IPv6 needs IPPROTO_FRAGMENT among the extensions, too */
	__u16 offset;	     /* of a later fragment, which has no transport header */

	__u8 protocol; /* UDP, unless there are TCP flags */
	__u8 flags;
	__u8 tcp_option_words;
	__u8 icmp[2]; /* type and code */
	__u16 source_port;
	__u16 port;
	__u16 udp_length; /* as the header states it */
	__u32 seq;
	__u32 ack;

	__u16 disowned; /* trailing bytes that the IP length leaves out, as it does padding */
	bool states_no_length; /* as jumbograms and large offloaded segments do */
};

#define PAYLOAD(literal) .payload = (literal), .payload_bytes = sizeof(literal) - 1
/* A payload of the least size that may hold a client's Initial (RFC 9000, 14.1). */
#define QUIC_PAYLOAD(literal) PAYLOAD(literal), .payload_length = 1200
#define QUIC_INITIAL QUIC_PAYLOAD("\xc3\0\0\0\1")
#define EXTENSIONS(...) \
	.extensions = { __VA_ARGS__ }, .extension_count = sizeof((__u8[]){ __VA_ARGS__ })

struct frame {
	__u32 length;
	__u32 network; /* offsets */
	__u32 transport;
	__u8 bytes[FRAME_MAX_BYTES];
};

#define FRAME(...) frame_build(&(struct shape){ __VA_ARGS__ })

struct frame frame_build(const struct shape *shape);
struct frame frame_udp(const char *source, __u16 port);
struct frame frame_tcp(const char *source, __u16 port, __u8 flags);

/* Sends the frame from the @n-th of a run of neighbours: addresses in 10/8, or IPv6 /64s. */
void frame_set_source(struct frame *frame, __u32 n);
