#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "replay/input/input.h"

#define REQUEST_LINE "GET / HTTP/1.1\r\n"
#define CLIENT_PORT 49152

struct segment {
	struct tcphdr tcp;
	char payload[sizeof(REQUEST_LINE) - 1];
};

_Static_assert(ETH_HLEN + sizeof(struct ip6_hdr) + sizeof(struct segment) <= REQUEST_FRAME_BYTES,
	       "a request does not fit its frame");

void feed_note(struct feed *feed, const char *format, ...)
{
	struct error note;
	char text[sizeof(note.text)];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	/* Notes quote their input, so they are made as harmless as errors are. */
	error_write(&note, NULL, "%s", text);
	for (size_t i = 0; i < feed->note_count; i++)
		if (!strcmp(feed->notes[i], note.text))
			return;
	feed->notes = array_grow(feed->notes, feed->note_count, sizeof(*feed->notes));
	feed->notes[feed->note_count++] = must(strdup(note.text));
}

void feed_close(struct feed *feed)
{
	if (!feed)
		return;
	for (size_t i = 0; i < feed->note_count; i++)
		free(feed->notes[i]);
	free(feed->notes);
	if (feed->close)
		feed->close(feed);
	free(feed);
}

static __u8 *put_ipv4(__u8 *at, const struct prefix *source)
{
	struct iphdr ip = {
		.version = 4,
		.ihl = sizeof(ip) / 4,
		.tot_len = htons(sizeof(ip) + sizeof(struct segment)),
		.ttl = IPDEFTTL,
		.protocol = IPPROTO_TCP,
	};

	prefix_to_bytes(source, &ip.saddr);
	return mempcpy(at, &ip, sizeof(ip));
}

static __u8 *put_ipv6(__u8 *at, const struct prefix *source)
{
	struct ip6_hdr ip = {
		.ip6_flow = htonl(6 << 28),
		.ip6_plen = htons(sizeof(struct segment)),
		.ip6_nxt = IPPROTO_TCP,
		.ip6_hlim = IPDEFTTL,
	};

	prefix_to_bytes(source, &ip.ip6_src);
	return mempcpy(at, &ip, sizeof(ip));
}

/* A SYN that carries data, as with TCP Fast Open. Its destination address is all zeros. */
__u32 feed_request_frame(__u8 frame[REQUEST_FRAME_BYTES], const struct prefix *source, __u16 port)
{
	struct ether_header eth = { .ether_type = htons(source->ipv6 ? ETH_P_IPV6 : ETH_P_IP) };
	struct segment segment = {
		.tcp = { .source = htons(CLIENT_PORT),
			 .dest = htons(port),
			 .doff = sizeof(segment.tcp) / 4,
			 .syn = 1 },
		.payload = REQUEST_LINE,
	};
	__u8 *at = mempcpy(frame, &eth, sizeof(eth));

	at = source->ipv6 ? put_ipv6(at, source) : put_ipv4(at, source);
	at = mempcpy(at, &segment, sizeof(segment));
	return at - frame;
}
