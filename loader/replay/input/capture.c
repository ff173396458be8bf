#include "replay/input/capture.h"

#include <errno.h>
#include <net/ethernet.h>
#include <pcap/pcap.h>
#include <pcap/sll.h>
#include <string.h>

#include "base/util.h"

/* OpenBSD's number for DLT_RAW, which libpcap does not translate. */
#define DLT_RAW_OPENBSD 14
/* Room for IPv6, TCP with its usual options, and the start of a request. */
#define HEADERS_BYTES 96

/* What a link's own header says about the packet behind it. */
struct envelope {
	__u16 ether_type;
	enum direction direction;
};

struct link_type {
	int dlt;
	__u32 header_bytes;
	/* The header and one byte more are there to read. NULL for Ethernet. */
	struct envelope (*open)(const __u8 *bytes);
};

static struct envelope open_raw(const __u8 *bytes)
{
	int version = bytes[0] >> 4;

	return (struct envelope){ version == 4 ? ETH_P_IP : version == 6 ? ETH_P_IPV6 : 0 };
}

/* The family is a word in either byte order, and each system has its own number for IPv6. */
static struct envelope open_loopback(const __u8 *bytes)
{
	switch (bytes[0] | bytes[3]) {
	case 2:
		return (struct envelope){ ETH_P_IP };
	case 10: /* Linux */
	case 23: /* Windows */
	case 24: /* NetBSD, OpenBSD */
	case 28: /* FreeBSD */
	case 30: /* macOS */
		return (struct envelope){ ETH_P_IPV6 };
	default:
		return (struct envelope){};
	}
}

static struct envelope cooked(__be16 protocol, int packet_type)
{
	return (struct envelope){ ntohs(protocol), packet_type == LINUX_SLL_OUTGOING
							   ? DIRECTION_OUT
							   : DIRECTION_IN };
}

static struct envelope open_cooked_v1(const __u8 *bytes)
{
	struct sll_header header;

	memcpy(&header, bytes, sizeof(header));
	return cooked(header.sll_protocol, ntohs(header.sll_pkttype));
}

static struct envelope open_cooked_v2(const __u8 *bytes)
{
	struct sll2_header header;

	memcpy(&header, bytes, sizeof(header));
	return cooked(header.sll2_protocol, header.sll2_pkttype);
}

static const struct link_type link_types[] = {
	{ DLT_EN10MB, ETH_HLEN },
	{ DLT_LINUX_SLL, SLL_HDR_LEN, open_cooked_v1 },
	{ DLT_LINUX_SLL2, SLL2_HDR_LEN, open_cooked_v2 },
	{ DLT_RAW, 0, open_raw },
	{ DLT_RAW_OPENBSD, 0, open_raw },
	{ DLT_IPV4, 0, open_raw },
	{ DLT_IPV6, 0, open_raw },
	{ DLT_NULL, 4, open_loopback },
	{ DLT_LOOP, 4, open_loopback },
};

int capture_open(struct capture *capture, struct input *input, struct error *err)
{
	char cause[PCAP_ERRBUF_SIZE];
	int dlt;

	*capture = (struct capture){ .input = input };
	capture->pcap = pcap_fopen_offline_with_tstamp_precision(input->file,
								 PCAP_TSTAMP_PRECISION_NANO, cause);
	if (!capture->pcap)
		return error_set(err, -EINVAL, "cannot read %s: %s", input->name, cause);
	input->file = NULL;

	dlt = pcap_datalink(capture->pcap);
	for (size_t i = 0; i < ARRAY_SIZE(link_types); i++)
		if (link_types[i].dlt == dlt)
			capture->link = &link_types[i];
	if (!capture->link)
		return error_set(err, -EINVAL,
				 "%s: its link type is %s, not Ethernet, Linux cooked, raw IP or "
				 "loopback",
				 input->name, pcap_datalink_val_to_description_or_dlt(dlt));
	return 0;
}

void capture_close(struct capture *capture)
{
	if (capture->pcap)
		pcap_close(capture->pcap);
	capture->pcap = NULL;
}

static void note_packets(const struct capture *capture, struct feed *feed, __u64 count,
			 const char *what)
{
	if (count)
		feed_note(feed, "%s: %llu of %llu packets %s", capture->input->name, count,
			  capture->packets, what);
}

static int finish(struct capture *capture, bool failed, struct feed *feed, struct error *err)
{
	const char *name = capture->input->name;
	FILE *file = pcap_file(capture->pcap);

	capture->ended = true;
	if (failed && !feof(file) && (ferror(file) || !capture->packets))
		return error_set(err, -EIO, "cannot read %s: %s", name, pcap_geterr(capture->pcap));
	if (failed && feof(file))
		feed_note(feed, "%s is cut off after packet %llu; the results go up to the cut",
			  name, capture->packets);
	else if (failed)
		feed_note(feed, "%s cannot be read after packet %llu (%s); the results end there",
			  name, capture->packets, pcap_geterr(capture->pcap));
	note_packets(capture, feed, capture->early,
		     "went back in time by over a second, and were held at the latest time");
	note_packets(capture, feed, capture->shallow,
		     "were cut so short that ports, flags or requests may be missing");
	note_packets(capture, feed, capture->oversized, "were over 64 kB, and count as that much");
	return 0;
}

int capture_read(struct capture *capture, struct feed *feed, struct error *err)
{
	int ret = pcap_next_ex(capture->pcap, &capture->header, &capture->bytes);
	__u64 at_ns;

	if (ret != 1)
		return finish(capture, ret == PCAP_ERROR, feed, err);
	/* libpcap reads times after 2038 as negative. tv_usec is in the precision asked for. */
	at_ns = (__u32)capture->header->ts.tv_sec * NS_PER_S + (__u32)capture->header->ts.tv_usec;
	capture->packets++;
	capture->early += at_ns + NS_PER_S < capture->at_ns;
	capture->at_ns = MAX(capture->at_ns, at_ns);
	return 0;
}

enum direction capture_frame(struct capture *capture, __u8 buffer[CAPTURE_FRAME_BYTES],
			     struct arrival *arrival)
{
	const struct link_type *link = capture->link;
	const __u32 room = CAPTURE_FRAME_BYTES - ETH_HLEN;
	__u32 header = link->header_bytes, saved = capture->header->caplen;
	/* From here on, both lengths leave out the link's header. */
	__u32 wire = MAX(MAX(capture->header->len, saved), header) - header;
	struct envelope envelope = {};
	struct ether_header eth = {};

	saved = MAX(saved, header) - header;
	capture->shallow += saved < wire && ETH_HLEN + saved < HEADERS_BYTES;
	capture->oversized += wire > room;
	wire = MIN(wire, room);
	saved = MIN(saved, room);
	*arrival = (struct arrival){ capture->at_ns, buffer, ETH_HLEN + wire, wire - saved };
	if (!link->open && saved && saved == wire) {
		arrival->frame = capture->bytes;
		return DIRECTION_UNKNOWN;
	}

	if (!link->open) {
		memcpy(&eth, capture->bytes, MIN(capture->header->caplen, sizeof(eth)));
	} else if (saved) {
		envelope = link->open(capture->bytes);
		eth.ether_type = htons(envelope.ether_type);
	}
	memcpy(buffer, &eth, sizeof(eth));
	memcpy(buffer + ETH_HLEN, capture->bytes + header, saved);
	memset(buffer + ETH_HLEN + saved, 0, wire - saved);
	return envelope.direction;
}
