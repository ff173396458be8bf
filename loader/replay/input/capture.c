/* Captures: pcap and pcapng files to Ethernet frames in order of time, and those to pcap. */
#include <errno.h>
#include <net/ethernet.h>
#include <pcap/pcap.h>
#include <pcap/sll.h>
#include <string.h>

#include "base/util.h"
#include "replay/input/input.h"

/* OpenBSD's number for DLT_RAW, which libpcap does not translate. */
#define DLT_RAW_OPENBSD 14
/* Room for IPv6, TCP with its usual options, and the start of a request. */
#define HEADERS_BYTES 96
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

/* Takes over @input's stream. */
static int capture_open(struct capture *capture, struct input *input, struct error *err)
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
	/* libpcap takes only one of each for a whole file. */
	if (failed && strstr(pcap_geterr(capture->pcap), "different from the"))
		return error_set(
			err, -EINVAL,
			"cannot read %s: %s; convert it with 'editcap -F pcap IN OUT', after "
			"'tshark -Y frame.interface_id==N' if the link types differ",
			name, pcap_geterr(capture->pcap));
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

/* Moves to the next packet, or sets @ended and leaves notes in @feed. */
static int capture_read(struct capture *capture, struct feed *feed, struct error *err)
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

/* Gives the packet last read, at its wire length. It is rebuilt in @buffer if it has to be. */
static enum direction capture_frame(struct capture *capture, __u8 buffer[CAPTURE_FRAME_BYTES],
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

struct merge {
	struct feed feed;
	struct prefix *to;
	int to_count;
	__u64 kept, left_out;
	struct survey surveys[2]; /* IPv4, IPv6 */
	struct segmenter segmenter;
	__u8 buffer[CAPTURE_FRAME_BYTES];
	struct capture *given; /* whose packet the caller holds; it moves on at the next call */
	int count;
	struct capture captures[];
};

static struct capture *earliest(struct merge *merge)
{
	struct capture *first = NULL;

	for (struct capture *c = merge->captures; c < merge->captures + merge->count; c++)
		if (!c->ended && (!first || c->at_ns < first->at_ns))
			first = c;
	return first;
}

static double progress(const struct merge *merge)
{
	__u64 done = 0, size = 0;

	for (int i = 0; i < merge->count; i++) {
		const struct input *input = merge->captures[i].input;

		if (!input->size)
			return -1;
		done += MIN(input_position(input), input->size);
		size += input->size;
	}
	return (double)done / size;
}

static bool keeps(struct merge *merge, struct arrival *arrival, enum direction direction)
{
	struct ends ends;

	if (!direction_ends(arrival, &ends))
		return !merge->to_count;
	if (!merge->to_count) {
		direction_count(&merge->surveys[ends.source.ipv6], &ends, direction);
		return true;
	}
	for (int i = 0; i < merge->to_count; i++)
		if (prefix_contains(&merge->to[i], &ends.destination))
			return true;
	for (int i = 0; i < merge->to_count; i++)
		arrival->sent |= prefix_contains(&merge->to[i], &ends.source);
	return arrival->sent;
}

static void note_directions(struct merge *merge)
{
	const struct prefix *ipv4 = direction_host(&merge->surveys[0]);
	const struct prefix *ipv6 = direction_host(&merge->surveys[1]);

	if (merge->left_out)
		feed_note(&merge->feed, "--to kept %llu of %llu packets", merge->kept,
			  merge->kept + merge->left_out);
	if (ipv4 || ipv6)
		feed_note(&merge->feed,
			  "the capture seems to hold both directions, but XDP meets only what "
			  "arrives: try --to %s%s%s",
			  prefix_format(ipv4 ?: ipv6).text, ipv4 && ipv6 ? "," : "",
			  ipv4 && ipv6 ? prefix_format(ipv6).text : "");
}

static int merge_next(struct feed *feed, struct arrival *arrival, struct error *err)
{
	struct merge *merge = (struct merge *)feed;

	while (!segmenter_next(&merge->segmenter, arrival)) {
		int ret = merge->given ? capture_read(merge->given, feed, err) : 0;

		if (ret)
			return ret;
		merge->given = earliest(merge);
		if (!merge->given) {
			note_directions(merge);
			segmenter_note(&merge->segmenter, feed);
			return 0;
		}
		if (!keeps(merge, arrival, capture_frame(merge->given, merge->buffer, arrival)))
			merge->left_out++;
		else if (!segmenter_take(&merge->segmenter, arrival))
			break;
	}
	*(arrival->sent ? &merge->left_out : &merge->kept) += 1;
	/* It costs a system call. */
	if (merge->kept % 1024 == 1)
		feed->progress = progress(merge);
	return 1;
}

static void merge_close(struct feed *feed)
{
	struct merge *merge = (struct merge *)feed;

	for (int i = 0; i < merge->count; i++) {
		if (merge->captures[i].pcap)
			pcap_close(merge->captures[i].pcap);
		input_free(merge->captures[i].input);
	}
	free(merge->to);
}

struct feed *merge_feed(int capacity, const struct feed_options *options)
{
	struct merge *merge = must(calloc(1, sizeof(*merge) + capacity * sizeof(struct capture)));

	merge->feed = (struct feed){ .next = merge_next, .close = merge_close };
	merge->to_count = options->to_count;
	if (merge->to_count) {
		merge->to = must(calloc(merge->to_count, sizeof(*merge->to)));
		memcpy(merge->to, options->to, merge->to_count * sizeof(*merge->to));
	}
	return &merge->feed;
}

int merge_add(struct feed *feed, struct input *input, struct error *err)
{
	struct merge *merge = (struct merge *)feed;
	struct capture *capture = &merge->captures[merge->count++];

	return capture_open(capture, input, err) ?: capture_read(capture, feed, err);
}

int dump_open(const char *path, struct pcap_dumper **dump, struct error *err)
{
	pcap_t *link = must(pcap_open_dead_with_tstamp_precision(DLT_EN10MB, 1 << 18,
								 PCAP_TSTAMP_PRECISION_NANO));
	int ret = 0;

	*dump = path ? pcap_dump_open(link, path) : NULL;
	if (path && !*dump)
		ret = error_set(err, -EIO, "cannot write %s", pcap_geterr(link));
	pcap_close(link);
	return ret;
}

void dump_write(struct pcap_dumper *dump, const struct arrival *arrival)
{
	struct pcap_pkthdr header = { { arrival->at_ns / NS_PER_S, arrival->at_ns % NS_PER_S },
				      arrival->length - arrival->unsaved,
				      arrival->length };

	if (dump)
		pcap_dump((u_char *)dump, &header, arrival->frame);
}

int dump_close(const char *path, struct pcap_dumper *dump, struct error *err)
{
	bool failed = dump && (pcap_dump_flush(dump) || ferror(pcap_dump_file(dump)));

	if (dump)
		pcap_dump_close(dump);
	return failed ? error_set(err, -EIO, "cannot write all of %s", path) : 0;
}
