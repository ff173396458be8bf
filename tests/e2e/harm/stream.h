/* A stream is one service, workload, flood or pause, as an argument describes it. */
#pragma once

#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdbool.h>
#include <string.h>

#include "base/util.h"
#include "tests/bench/traffic.h"

#define MAX_STREAMS 63 /* a flood carries its number in the six bits of DSCP */
#define MAX_PAYLOAD 65000
/* The limiter reads no further than this, so the rest of a payload need not vary. */
#define VARIED_BYTES 64

enum role {
	SERVICE,
	WORKLOAD,
	FLOOD,
	PAUSE,
};

struct range {
	unsigned int low, high;
};

struct network {
	int family;
	unsigned int length;
	__u8 bytes[16];
};

union peer {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

struct stream {
	enum role role;
	int host; /* its network namespace */
	struct network from, to;
	struct range port, source_port, size, ttl;
	unsigned int protocol;
	unsigned int seed;    /* streams with one seed have the same sources */
	unsigned int sources; /* 0 for a new one each time */
	/* How a payload starts: pairs of hex digits, xx for any byte, and ll for any letter. */
	const char *head;

	/* Messages or packets a second. For a service, how many it can read, or 0 for all. */
	double rate;
	double start_s, stop_s;
	double ramp_s;		 /* the rate grows from nothing for so long */
	double pulse_s, every_s; /* it sends for the first of these in each of the second */
	/* Signs a workload's segments, or for a service those of its peers in `from`. */
	const char *md5_key;

	unsigned int credulous; /* a service that answers junk too */

	unsigned int clients;  /* of a workload, at one time. They take turns to send */
	unsigned int messages; /* after which a new client takes one's place, or 0 */
	unsigned int answered; /* one message in so many, from a client's first on, or 0 for none */
	const char *first_head; /* of a first message, which is sent until it is answered */

	unsigned int impostor; /* a flood from the addresses of real hosts */
	struct range tcp_flags;
	const char *tcp_options; /* written as a head is */
	double again_s;		 /* after which each of a flood's packets is sent a second time */
	unsigned int fragment;	 /* IPv4's field */

	double due_s;
	struct endpoint *endpoints;
	int raw_fd, tap_fd;
	__u64 turns, made;
	/* Messages or packets; bytes for a workload over TCP. A flood arrives if XDP passes it. */
	__u64 sent, arrived;
};

static struct stream streams[MAX_STREAMS];
static int stream_count;

static int checked(int result, const char *what)
{
	if (result < 0)
		err(EXIT_FAILURE, "%s", what);
	return result;
}

static void set_option(int fd, int level, int name, int value)
{
	checked(setsockopt(fd, level, name, &value, sizeof(value)), "setsockopt");
}

static int host_socket(int host, int family, int type, int protocol)
{
	static int current = -1;

	if (host != current)
		checked(setns(host, CLONE_NEWNET), "setns");
	current = host;
	return checked(socket(family, type | SOCK_NONBLOCK, protocol), "socket");
}

static __u32 random_word(void)
{
	static __u32 count;

	return scatter(++count);
}

static double random_fraction(void)
{
	return random_word() / ((double)UINT32_MAX + 1);
}

static unsigned int range_pick(struct range range, __u32 word)
{
	return range.low + word % (range.high - range.low + 1);
}

static size_t address_size(int family)
{
	return family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

static __u8 *address_bytes(union peer *address)
{
	if (address->any.sa_family == AF_INET)
		return (__u8 *)&address->v4.sin_addr;
	return address->v6.sin6_addr.s6_addr;
}

/* Honest and forged addresses share every prefix. The last bit says which have a host. */
static union peer network_pick(const struct network *network, __u32 word, bool forged,
			       unsigned int port)
{
	union peer address = { .v6 = { network->family, htons(port) } };
	size_t size = address_size(network->family), lan_byte = network->family == AF_INET ? 1 : 2;
	__u8 *bytes = address_bytes(&address);

	memcpy(bytes, network->bytes, size);
	if (network->length == 8 * size)
		return address;
	for (size_t i = network->length / 8; i < size; i++) {
		word = scatter(word + 1);
		bytes[i] |= word & (i == network->length / 8 ? 0xff >> network->length % 8 : 0xff);
	}
	/* The rest of the internet leaves room for the LANs of middleboxes.py. */
	if (!forged && network->length <= 8 * lan_byte && bytes[lan_byte] == 0xff)
		bytes[lan_byte]--;
	bytes[size - 1] = (bytes[size - 1] & ~1) | forged;
	return address;
}

/* A word that stands for the stream's next sender. Its address and TTL follow from that. */
static __u32 sender_next(struct stream *stream)
{
	__u64 number = stream->made++;

	/* Odd turns repeat what an even one sent that long ago. */
	if (stream->again_s)
		number = number / 2 - number % 2 * (__u64)(stream->again_s * stream->rate / 2);
	if (stream->sources)
		number %= stream->sources;
	return scatter(scatter(stream->seed) + number);
}

/* Returns its size, which is at least the head's. */
static size_t payload_fill(__u8 *payload, const char *head, size_t size)
{
	size_t length = 0;

	for (int i = 0; i < VARIED_BYTES; i++)
		payload[i] = random_word();
	for (; head && head[0] && head[1]; head += 2, length++) {
		char digits[] = { head[0], head[1], '\0' };

		if (head[0] == 'l')
			payload[length] = 'a' + random_word() % 26;
		else if (head[0] != 'x')
			payload[length] = strtoul(digits, NULL, 16);
	}
	return MAX(size, length);
}

static void parse_host(const char *text, void *field)
{
	*(int *)field = checked(open(text, O_RDONLY), text);
}

static void parse_network(const char *text, void *field)
{
	struct network *network = field;
	const char *slash = strchrnul(text, '/');
	char *address = must(strndup(text, slash - text));

	network->family = strchr(text, ':') ? AF_INET6 : AF_INET;
	network->length = *slash ? strtoul(slash + 1, NULL, 10) : 8 * address_size(network->family);
	if (inet_pton(network->family, address, network->bytes) != 1)
		errx(2, "%s is no network", text);
	free(address);
}

static void parse_range(const char *text, void *field)
{
	struct range *range = field;
	char *end;

	range->low = strtoul(text, &end, 10);
	range->high = *end ? strtoul(end + 1, NULL, 10) : range->low;
}

static void parse_whole(const char *text, void *field)
{
	*(unsigned int *)field = strtoul(text, NULL, 10);
}

static void parse_real(const char *text, void *field)
{
	*(double *)field = strtod(text, NULL);
}

static void parse_text(const char *text, void *field)
{
	*(const char **)field = text;
}

static void parse_role(const char *text, void *field)
{
	static const char *const names[] = { "service", "workload", "flood", "pause" };

	for (enum role role = SERVICE; role <= PAUSE; role++)
		if (strcmp(text, names[role]) == 0)
			*(enum role *)field = role;
}

#define KEY(field, type)                                             \
	{                                                            \
#field, offsetof(struct stream, field), parse_##type \
	}

static void stream_set(struct stream *stream, const char *name, const char *value)
{
	static const struct {
		const char *name;
		size_t offset;
		void (*parse)(const char *text, void *field);
	} keys[] = {
		KEY(role, role),       KEY(host, host),	      KEY(from, network),
		KEY(to, network),      KEY(port, range),      KEY(source_port, range),
		KEY(size, range),      KEY(ttl, range),	      KEY(protocol, whole),
		KEY(seed, whole),      KEY(sources, whole),   KEY(head, text),
		KEY(rate, real),       KEY(start_s, real),    KEY(stop_s, real),
		KEY(ramp_s, real),     KEY(pulse_s, real),    KEY(every_s, real),
		KEY(credulous, whole), KEY(clients, whole),   KEY(messages, whole),
		KEY(answered, whole),  KEY(first_head, text), KEY(tcp_flags, range),
		KEY(fragment, whole),  KEY(impostor, whole),  KEY(tcp_options, text),
		KEY(again_s, real),    KEY(md5_key, text),
	};

	for (size_t i = 0; value && i < ARRAY_SIZE(keys); i++) {
		if (strcmp(name, keys[i].name) == 0) {
			keys[i].parse(value, (char *)stream + keys[i].offset);
			return;
		}
	}
	errx(2, "%s is not KEY=VALUE for a field of a stream", name);
}

/* From KEY=VALUE,KEY=VALUE... */
static void stream_parse(struct stream *stream, char *text)
{
	*stream = (struct stream){ .ttl = { 64, 64 }, .clients = 1, .answered = 1 };
	while (text) {
		char *value = strsep(&text, ","), *name = strsep(&value, "=");

		stream_set(stream, name, value);
	}
	if (stream->size.high > MAX_PAYLOAD || !stream->clients)
		errx(2, "a stream needs a client, and a size of at most %d", MAX_PAYLOAD);
	stream->due_s = stream->start_s;
}
