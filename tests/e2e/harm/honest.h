/* Services and their clients, on real sockets. */
#pragma once

#include <errno.h>
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>

#include "stream.h"

#define DNS_PORT 53
#define DNS_FLAGS 2 /* the byte that has these two: */
#define DNS_RESPONSE 0x80
#define DNS_TRUNCATED 0x02
#define ROOMY_BUFFER_BYTES (8 << 20)
#define MAX_REPEATS 3
#define BACKLOG 1024
#define TAG_MAGIC 0x7e57ab1e

/* Ends an honest datagram. Over TCP, every byte is the number of its stream. */
struct __attribute__((packed)) tag {
	__u32 magic;
	__u8 stream;
	__u8 wants_answer;
};

struct endpoint {
	int fd;
	void (*ready)(struct endpoint *endpoint);
	struct stream *stream;
	__u64 messages; /* that a client has sent */
	__u64 unsent;	/* bytes, over TCP */
	__u64 awaited;
	int repeats; /* of its first message */
	bool last;   /* a client that leaves with its next answer */
};

static int epoll_fd;
static __u8 buffer[MAX_PAYLOAD + sizeof(struct ip)];

static void endpoint_watch(struct endpoint *endpoint, __u32 events)
{
	struct epoll_event event = { events | EPOLLET, { endpoint } };

	checked(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, endpoint->fd, &event), "epoll_ctl");
}

/* Until every socket is read, and so are the answers that this causes. */
static void endpoints_serve(void)
{
	struct epoll_event events[64];
	int count;

	while ((count = epoll_wait(epoll_fd, events, ARRAY_SIZE(events), 0)) > 0) {
		for (int i = 0; i < count; i++) {
			struct endpoint *endpoint = events[i].data.ptr;

			endpoint->ready(endpoint);
		}
	}
}

static bool is_ping(const struct stream *stream)
{
	return stream->protocol == IPPROTO_ICMP || stream->protocol == IPPROTO_ICMPV6;
}

static bool is_dns(const struct stream *stream)
{
	return stream->protocol == IPPROTO_UDP && stream->port.low == DNS_PORT;
}

static int socket_type(const struct stream *stream)
{
	if (stream->protocol == IPPROTO_TCP)
		return SOCK_STREAM;
	return stream->protocol == IPPROTO_UDP || is_ping(stream) ? SOCK_DGRAM : SOCK_RAW;
}

static void share_md5_key(int fd, const char *key, const struct network *peers)
{
	struct tcp_md5sig option = { .tcpm_flags = TCP_MD5SIG_FLAG_PREFIX,
				     .tcpm_prefixlen = peers->length };
	union peer address = { .any.sa_family = peers->family };

	if (!key)
		return;
	memcpy(address_bytes(&address), peers->bytes, address_size(peers->family));
	memcpy(&option.tcpm_addr, &address, sizeof(address));
	option.tcpm_keylen = strnlen(key, sizeof(option.tcpm_key));
	memcpy(option.tcpm_key, key, option.tcpm_keylen);
	checked(setsockopt(fd, IPPROTO_TCP, TCP_MD5SIG_EXT, &option, sizeof(option)), "TCP-MD5");
}

static void connection_flush(struct endpoint *endpoint)
{
	while (endpoint->unsent) {
		ssize_t size = MIN(endpoint->unsent, sizeof(buffer));

		memset(buffer, (int)(endpoint->stream - streams), size);
		size = send(endpoint->fd, buffer, size, MSG_NOSIGNAL);
		if (size <= 0)
			return;
		endpoint->unsent -= size;
	}
}

static void service_read_connection(struct endpoint *endpoint)
{
	ssize_t size;

	while ((size = recv(endpoint->fd, buffer, sizeof(buffer), 0)) > 0) {
		endpoint->stream = &streams[buffer[0] % MAX_STREAMS];
		if (endpoint->stream->answered)
			endpoint->unsent += size;
		else
			endpoint->stream->arrived += size;
	}
	if (size < 0 && errno == EAGAIN) {
		connection_flush(endpoint);
		return;
	}
	close(endpoint->fd);
	free(endpoint);
}

static void service_accept(struct endpoint *listener)
{
	int fd;

	while ((fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK)) >= 0) {
		struct endpoint *endpoint = must(malloc(sizeof(*endpoint)));

		*endpoint = (struct endpoint){ fd, service_read_connection };
		endpoint_watch(endpoint, EPOLLIN | EPOLLOUT);
	}
}

/* Returns whether it is to be answered. One that is not has arrived, if it is honest. */
static bool service_take(const struct stream *service, const __u8 *payload, size_t size)
{
	struct tag tag = {};

	if (size >= sizeof(tag))
		memcpy(&tag, payload + size - sizeof(tag), sizeof(tag));
	if (tag.magic != TAG_MAGIC)
		return service->credulous;
	if (!tag.wants_answer)
		streams[tag.stream % MAX_STREAMS].arrived++;
	return tag.wants_answer;
}

/* An answer comes from the address that was asked, and leaves as the routes say. */
static void forget_interface(struct cmsghdr *info)
{
	if (info->cmsg_level == IPPROTO_IP)
		((struct in_pktinfo *)CMSG_DATA(info))->ipi_ifindex = 0;
	else
		((struct in6_pktinfo *)CMSG_DATA(info))->ipi6_ifindex = 0;
}

/* Returns whether there was one. */
static bool service_read_datagram(struct endpoint *endpoint)
{
	const struct stream *service = endpoint->stream;
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(struct in6_pktinfo))];
	} info;
	struct iovec data = { buffer, sizeof(buffer) };
	union peer client;
	struct msghdr message = { &client, sizeof(client), &data, 1, &info, sizeof(info) };
	ssize_t size = recvmsg(endpoint->fd, &message, 0);
	size_t skipped = 0;

	if (size < 0)
		return false;
	if (socket_type(service) == SOCK_RAW && service->to.family == AF_INET)
		skipped = sizeof(struct ip);
	data = (struct iovec){ buffer + skipped, size - skipped };
	if (!service_take(service, data.iov_base, data.iov_len))
		return true;
	if (is_dns(service))
		buffer[DNS_FLAGS] |= DNS_RESPONSE;
	forget_interface(&info.header);
	sendmsg(endpoint->fd, &message, 0);
	return true;
}

static void service_read_datagrams(struct endpoint *endpoint)
{
	while (service_read_datagram(endpoint))
		continue;
}

/* One with a rate keeps the usual buffer, and reads only in its turns, from its first port. */
static void service_bind(struct stream *service, struct endpoint *endpoint, unsigned int port)
{
	union peer address = network_pick(&service->to, 0, false, port);
	int family = service->to.family;
	int fd = host_socket(service->host, family, socket_type(service), (int)service->protocol);

	*endpoint = (struct endpoint){ fd, service_read_datagrams, service };
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, service->protocol == IPPROTO_TCP);
	if (family == AF_INET) {
		set_option(fd, IPPROTO_IP, IP_PKTINFO, 1);
		set_option(fd, IPPROTO_IP, IP_TRANSPARENT, 1);
	} else {
		set_option(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1);
		set_option(fd, IPPROTO_IPV6, IPV6_FREEBIND, 1);
		if (socket_type(service) != SOCK_RAW)
			set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1);
	}
	checked(bind(fd, &address.any, sizeof(address)), "a service's bind");
	if (service->protocol == IPPROTO_TCP) {
		share_md5_key(fd, service->md5_key, &service->from);
		checked(listen(fd, BACKLOG), "listen");
		endpoint->ready = service_accept;
	}
	if (!service->rate) {
		set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, ROOMY_BUFFER_BYTES);
		endpoint_watch(endpoint, EPOLLIN);
	}
}

static void service_open(struct stream *service)
{
	unsigned int count = service->port.high - service->port.low + 1;

	service->endpoints = must(calloc(count, sizeof(struct endpoint)));
	for (unsigned int i = 0; i < count; i++)
		service_bind(service, &service->endpoints[i], service->port.low + i);
}

static void client_count(struct endpoint *client, __u64 amount)
{
	amount = MIN(amount, client->awaited);
	client->stream->arrived += amount;
	client->awaited -= amount;
	if (client->last && !client->awaited)
		close_fd(&client->fd);
}

static void client_read_connection(struct endpoint *client)
{
	ssize_t size;

	connection_flush(client);
	while (client->fd >= 0 && (size = recv(client->fd, buffer, sizeof(buffer), 0)) > 0)
		client_count(client, size);
}

static void client_connect(struct endpoint *client, int fd, const union peer *source,
			   const union peer *server)
{
	if (source->any.sa_family == AF_INET6)
		set_option(fd, IPPROTO_IPV6, IPV6_FREEBIND, 1);
	share_md5_key(fd, client->stream->md5_key, &client->stream->to);
	checked(bind(fd, &source->any, sizeof(*source)), "a client's bind");
	if (connect(fd, &server->any, sizeof(*server)) && errno != EINPROGRESS)
		err(EXIT_FAILURE, "connect");
	client->fd = fd;
	endpoint_watch(client,
		       client->ready == client_read_connection ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

/* As a resolver does after a truncated answer. One byte stands for the query. */
static void client_retry_over_tcp(struct endpoint *client)
{
	const struct stream *stream = client->stream;
	union peer source = {}, server = {};
	socklen_t size = sizeof(source);

	checked(getsockname(client->fd, &source.any, &size), "getsockname");
	checked(getpeername(client->fd, &server.any, &size), "getpeername");
	close_fd(&client->fd);
	source.v4.sin_port = 0;
	client->ready = client_read_connection;
	client->unsent = 1;
	client_connect(client, host_socket(stream->host, stream->to.family, SOCK_STREAM, 0),
		       &source, &server);
}

static void client_read_datagrams(struct endpoint *client)
{
	while (client->fd >= 0 && recv(client->fd, buffer, sizeof(buffer), 0) >= 0) {
		if (is_dns(client->stream) && buffer[DNS_FLAGS] & DNS_TRUNCATED) {
			client_retry_over_tcp(client);
			return;
		}
		client_count(client, 1);
	}
}

static void client_open(struct endpoint *client, struct stream *stream)
{
	__u32 sender = sender_next(stream);
	union peer source = network_pick(&stream->from, sender, false, stream->source_port.low);
	union peer server = network_pick(&stream->to, random_word(), false,
					 range_pick(stream->port, (__u32)stream->made));
	int family = stream->to.family, ttl = (int)range_pick(stream->ttl, sender);
	int fd = host_socket(stream->host, family, socket_type(stream), (int)stream->protocol);

	*client = (struct endpoint){ .ready = client_read_datagrams, .stream = stream };
	if (stream->protocol == IPPROTO_TCP)
		client->ready = client_read_connection;
	if (family == AF_INET)
		set_option(fd, IPPROTO_IP, IP_TTL, ttl);
	else
		set_option(fd, IPPROTO_IPV6, IPV6_UNICAST_HOPS, ttl);
	/* Two clients may draw one address. */
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, stream->source_port.low != 0);
	client_connect(client, fd, &source, &server);
}

/* Returns whether it wants an answer. */
static bool client_send_datagram(struct endpoint *client, __u64 number, size_t size)
{
	struct stream *stream = client->stream;
	struct tag tag = { TAG_MAGIC, stream - streams,
			   stream->answered && number % stream->answered == 0 };
	bool first = !number && stream->first_head;

	size = payload_fill(buffer, first ? stream->first_head : stream->head, size);
	if (is_ping(stream)) {
		buffer[0] = stream->protocol == IPPROTO_ICMP ? ICMP_ECHO : ICMP6_ECHO_REQUEST;
		buffer[1] = 0;
	} else if (!is_dns(stream)) {
		size = MAX(size, sizeof(tag));
		memcpy(buffer + size - sizeof(tag), &tag, sizeof(tag));
	}
	send(client->fd, buffer, size, 0);
	return tag.wants_answer;
}

static bool client_is_knocking(const struct endpoint *client)
{
	return client->messages == 1 && client->awaited && client->stream->first_head &&
	       client->repeats < MAX_REPEATS;
}

/* The next client sends a message. One that has sent all of its own has now waited long enough. */
static void workload_turn(struct stream *stream)
{
	struct endpoint *client = &stream->endpoints[stream->turns++ % stream->clients];
	size_t size = range_pick(stream->size, random_word());

	if (client_is_knocking(client)) {
		client->repeats++;
		client_send_datagram(client, 0, size);
		return;
	}
	if (stream->due_s >= stream->stop_s)
		return;
	if (client->last) {
		endpoints_serve();
		close_fd(&client->fd);
	}
	if (client->last || !client->stream)
		client_open(client, stream);
	if (stream->protocol == IPPROTO_TCP) {
		client->unsent += size;
		client->awaited += size;
		stream->sent += size;
		connection_flush(client);
	} else {
		client->awaited += client_send_datagram(client, client->messages, size);
		stream->sent++;
	}
	client->last = ++client->messages == stream->messages;
}
