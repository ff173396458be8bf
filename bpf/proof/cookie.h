/*
 * The kernel's own SYN cookies, for clients that cannot answer a challenge.
 *
 * The kernel takes a cookie only if it was made for the socket's tuple, which NAT may change, and
 * only for a listener whose queue has just overflowed. A client whose cookie is refused is lost, so
 * neither is guessed. We wait until a SYN-ACK of that service passes the egress hook whose number
 * is a valid cookie. For a listener behind NAT, the sockops program says which tuple to try.
 *
 * A firewall that we cannot see may still drop the cookie's ACK, as strict conntrack in a container
 * does. So the sockops program also says whether returned cookies make connections.
 *
 * maps/tcp/cookie.h has the layout.
 */
#pragma once

#include "bpf/flow/host.h"
#include "bpf/flow/keys.h"
#include "bpf/flow/sockets.h"

/* The kernel allows two minutes, for the overflow and for the cookie alike. */
#define OVERFLOW_HOLD_NS (30 * NS_PER_S)
#define COOKIE_NS (120 * NS_PER_S)
/* Cookies are being refused if so many come back, and none makes a connection in that time. */
#define REFUSED_COOKIES 4
#define REFUSED_AFTER_NS NS_PER_S
/* Each new trial costs the clients of one second, and a service may have been mended. */
#define REFUSED_PAUSE_NS (30 * NS_PER_S)
#define TCP_MAX_HEADER_BYTES 60
#define TCP_OPTION_MSS 2

struct mss_option {
	__u8 kind;
	__u8 length;
	__be16 bytes;
};

union cookie_ip {
	struct iphdr v4;
	struct ipv6hdr v6;
};

static __always_inline struct slot_hash cookie_service_hash(const struct packet *packet)
{
	return slot_hash(&config.secret, service_sum(packet), 0, COOKIE_SERVICES);
}

static __always_inline struct cookie_service *cookie_service_at(struct slot_hash hash)
{
	return &map_value(floods)->cookies.services[bounded(hash.set, COOKIE_SERVICES)];
}

/* NULL if no SYN-ACK of the packet's service has been seen. */
static __always_inline struct cookie_service *cookie_service_find(const struct packet *packet)
{
	struct slot_hash hash = cookie_service_hash(packet);
	struct cookie_service *service = cookie_service_at(hash);

	/* Or the compiler would test the tag again, where the verifier wants the pointer tested. */
	return opaque(service->tag == hash.tag ? service : NULL);
}

/* Of the client's end, which is the same on both sides of the NAT. */
static __always_inline struct slot_hash cookie_request_hash(const struct address *source,
							    __u16 port)
{
	__u64 sum = hash_group(&config.secret, source->high ^ source->low) +
		    hash_port(&config.secret, port);

	return slot_hash(&config.secret, sum, 0, COOKIE_REQUESTS);
}

static __always_inline struct cookie_request *cookie_request_at(struct slot_hash hash)
{
	return &map_value(floods)->cookies.requests[bounded(hash.set, COOKIE_REQUESTS)];
}

/* For a socket that is about to answer a SYN. */
static __always_inline void cookie_note_request(const struct conn_key *socket)
{
	struct slot_hash hash = cookie_request_hash(&socket->source, socket->source_port);

	*cookie_request_at(hash) = (struct cookie_request){ { socket->destination, socket->port },
							    hash.tag,
							    bpf_jiffies64() };
}

/*
 * Whether @request was left for this very SYN-ACK. None is left for one that is sent again, and by
 * then the same address and port may have called another listener.
 */
static __always_inline bool cookie_request_take(struct cookie_request *request, __u32 tag)
{
	if (request->tag != tag)
		return false;
	request->tag = 0;
	return (__u32)bpf_jiffies64() - request->time <= 1;
}

/* The addresses that the listener sees. */
static __always_inline void cookie_ip_fill(union cookie_ip *ip, const struct packet *packet,
					   const struct listener_address *listener)
{
	struct address source = packet_wire_source(packet);

	if (packet_came_as_ipv6(packet)) {
		address_to_ipv6(ip->v6.saddr.in6_u.u6_addr32, &source);
		address_to_ipv6(ip->v6.daddr.in6_u.u6_addr32, &listener->address);
	} else {
		ip->v4.saddr = bpf_htonl(source.high >> 32);
		ip->v4.daddr = bpf_htonl(listener->address.high >> 32);
	}
}

/* Whether the packet acknowledges a cookie that is good for @listener. */
__noinline int cookie_is_valid(const struct packet *packet, const struct listener_address *listener)
{
	union cookie_ip ip __attribute__((aligned(8))) = { .v6 = {} };
	struct tcphdr tcp = {};

	if (!packet || !listener)
		return false;
	cookie_ip_fill(&ip, packet, listener);
	tcp.source = bpf_htons(packet->source_port);
	tcp.dest = bpf_htons(listener->port);
	tcp.seq = bpf_htonl(packet->seq);
	tcp.ack_seq = bpf_htonl(packet->ack);
	if (packet_came_as_ipv6(packet))
		return !bpf_tcp_raw_check_syncookie_ipv6(&ip.v6, &tcp);
	return !bpf_tcp_raw_check_syncookie_ipv4(&ip.v4, &tcp);
}

/* For a SYN. Returns the cookie in the low 32 bits, or a negative number. */
__noinline long cookie_make(struct xdp_md *ctx, const struct packet *packet,
			    const struct listener_address *listener)
{
	union cookie_ip ip __attribute__((aligned(8))) = { .v6 = {} };
	union {
		struct tcphdr tcp;
		__u8 bytes[TCP_MAX_HEADER_BYTES];
	} header __attribute__((aligned(8))) = { .bytes = {} };
	__u64 size;

	if (!packet || !listener ||
	    bpf_xdp_load_bytes(ctx, packet->transport, &header.tcp, sizeof(header.tcp)))
		return -1;
	size = bounded(header.tcp.doff * 4 - 1, TCP_MAX_HEADER_BYTES) + 1;
	if (packet->transport + size > packet->end ||
	    bpf_xdp_load_bytes(ctx, packet->transport, header.bytes, size))
		return -1;
	cookie_ip_fill(&ip, packet, listener);
	header.tcp.dest = bpf_htons(listener->port);
	if (packet_came_as_ipv6(packet))
		return bpf_tcp_raw_gen_syncookie_ipv6(&ip.v6, &header.tcp, size);
	return bpf_tcp_raw_gen_syncookie_ipv4(&ip.v4, &header.tcp, size);
}

static __always_inline bool listeners_equal(const struct listener_address *a,
					    const struct listener_address *b)
{
	return a->port == b->port && addresses_equal(&a->address, &b->address);
}

static __always_inline bool has_overflowed(const struct cookie_service *service, __u64 within_ns,
					   __u64 now_ns)
{
	return service->overflowed_ns && service->overflowed_ns + within_ns > now_ns;
}

/* Keeps the record of the service that answers current. Returns whether it has one. */
__noinline int cookie_service_follow(const struct packet *reply)
{
	struct cookie_request *request;
	struct cookie_service *service;
	struct slot_hash hash, client;
	struct address source;
	bool has_request;

	if (!reply)
		return false;
	source = packet_wire_source(reply);
	client = cookie_request_hash(&source, reply->source_port);
	request = cookie_request_at(client);
	has_request = cookie_request_take(request, client.tag);
	hash = cookie_service_hash(reply);
	service = cookie_service_at(hash);
	if (service->tag != hash.tag) {
		if (has_overflowed(service, COOKIE_NS, reply->now_ns) ||
		    (!has_request && !is_for_this_host(reply)))
			return false;
		*service = (struct cookie_service){ .tag = hash.tag };
		service->listener = (struct listener_address){ reply->destination, reply->port };
	}
	if (!has_request)
		return true;
	/* If NAT picks among several listeners, it may send a cookie's ACK to the wrong one. */
	if (!listeners_equal(&service->listener, &request->listener)) {
		if (service->has_met_socket)
			service->paused_until_ns = reply->now_ns + COOKIE_NS;
		service->listener = request->listener;
		service->overflowed_ns = 0;
	}
	if (!service->has_met_socket)
		service->has_met_socket = true;
	return true;
}

/* For a SYN-ACK that this side sends. */
__noinline int cookie_note_syn_ack(struct __sk_buff *skb, struct packet *reply)
{
	struct {
		struct tcphdr tcp;
		struct mss_option mss;
	} sent;
	struct cookie_service *service;

	if (!reply || !cookie_service_follow(reply))
		return 0;
	service = cookie_service_at(cookie_service_hash(reply));
	if (service->overflowed_ns + NS_PER_S / 4 > reply->now_ns ||
	    map_value(sync_state)->challenged_ns + COOKIE_NS < reply->now_ns ||
	    bpf_skb_load_bytes(skb, reply->transport, &sent, sizeof(sent)) ||
	    sent.mss.kind != TCP_OPTION_MSS)
		return 0;
	reply->seq = bpf_ntohl(sent.tcp.ack_seq);
	reply->ack = bpf_ntohl(sent.tcp.seq) + 1;
	if (!cookie_is_valid(reply, &service->listener))
		return 0;
	service->mss = bpf_ntohs(sent.mss.bytes);
	service->window = bpf_ntohs(sent.tcp.window);
	service->overflowed_ns = reply->now_ns;
	return 0;
}

/* Whether nothing would keep a cookie of ours from the listener, once that has overflowed. */
static __always_inline bool cookie_could_serve(const struct cookie_service *service, __u64 now_ns)
{
	return service && host_survey()->takes_cookies && service->paused_until_ns <= now_ns;
}

/* The quick test. */
static __always_inline bool may_return_cookie(const struct packet *packet)
{
	const __u8 telling = TCP_F_SYN | TCP_F_ACK | TCP_F_RST;

	return packet->protocol == IPPROTO_TCP &&
	       (packet->flags & (PKT_F_PORTS | PKT_F_OPENS)) == PKT_F_PORTS &&
	       unlikely(map_value(sync_state)->cookies_until_ns > packet->now_ns) &&
	       (packet->tcp_flags & telling) == TCP_F_ACK;
}

__noinline int returns_cookie(const struct packet *packet)
{
	const struct cookie_service *service = packet ? cookie_service_find(packet) : NULL;

	return service && cookie_is_valid(packet, &service->listener);
}

static __always_inline struct cookie_return *cookie_return_at(struct slot_hash hash)
{
	return &map_value(floods)->cookies.returns[bounded(hash.set, COOKIE_REQUESTS)];
}

/* For the ACK of a valid cookie, which is about to pass. */
__noinline int cookie_await_connection(const struct packet *packet)
{
	struct slot_hash hash, client;
	struct cookie_service *service;
	struct address source;

	if (!packet)
		return 0;
	hash = cookie_service_hash(packet);
	service = cookie_service_at(hash);
	/* With no sockops program, no connection would be reported. */
	if (!service->has_met_socket)
		return 0;
	source = packet_wire_source(packet);
	client = cookie_request_hash(&source, packet->source_port);
	*cookie_return_at(client) = (struct cookie_return){ client.tag, hash.set };
	if (!service->awaited++)
		service->awaited_ns = packet->now_ns;
	return 0;
}

/* For a socket that has just been accepted, by cookie or not. */
static __always_inline void cookie_note_connection(const struct conn_key *socket)
{
	struct slot_hash client = cookie_request_hash(&socket->source, socket->source_port);
	struct cookie_return *returned = cookie_return_at(client);
	struct cookie_service *service;

	if (likely(returned->tag != client.tag))
		return;
	returned->tag = 0;
	service = cookie_service_at((struct slot_hash){ .set = returned->service });
	service->awaited = 0;
	service->accepted_ns = bpf_ktime_get_coarse_ns();
}

/*
 * Stops cookies that make no connections, until the listener is seen to overflow again: it may be a
 * new one. Any client can spoil its own ACKs, so there is no pause if another's has lately worked.
 */
static __always_inline void cookie_heed_refusals(struct cookie_service *service, __u64 now_ns)
{
	if (likely(service->awaited < REFUSED_COOKIES) ||
	    service->awaited_ns + REFUSED_AFTER_NS > now_ns)
		return;
	service->awaited = 0;
	service->overflowed_ns = 0;
	if (!service->accepted_ns || service->accepted_ns + COOKIE_NS < now_ns)
		service->paused_until_ns = now_ns + REFUSED_PAUSE_NS;
}
