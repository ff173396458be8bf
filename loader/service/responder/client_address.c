#include "service/responder/client_address.h"

#include <netinet/in.h>
#include <string.h>

#include "service/http/http_head.h"

#define FORWARDED "X-Forwarded-For"

struct prefix client_address_source(struct address address, bool ipv6)
{
	return prefix_of(address, ipv6, ipv6 ? 64 : 32);
}

bool forwarded_parse(const char *value, struct prefix *source)
{
	const char *comma = strrchr(value, ','), *last = comma ? comma + 1 : value;
	struct error ignored;
	struct prefix host;

	if (strchr(last, '/') || prefix_parse(last + strspn(last, " \t"), &host, &ignored))
		return false;
	host = prefix_as_client(host);
	*source = client_address_source(host.address, host.ipv6);
	return true;
}

/* Some proxies add a header of their own after the client's, instead of extending it. */
static const char *last_forwarded(const struct http_request *request)
{
	const char *last = NULL;
	struct http_head rest;

	for (const char *value = http_header(request, FORWARDED); value;
	     value = http_head_field(&rest, FORWARDED)) {
		last = value;
		rest.fields = value + strlen(value) + 1;
	}
	return last;
}

static struct prefix host_of(const struct endpoint *endpoint)
{
	const struct sockaddr_in6 *ipv6 = (const struct sockaddr_in6 *)&endpoint->address;
	const struct sockaddr_in *ipv4 = (const struct sockaddr_in *)&endpoint->address;

	if (ipv4->sin_family == AF_INET)
		return prefix_from_bytes(&ipv4->sin_addr, false);
	if (IN6_IS_ADDR_V4MAPPED(&ipv6->sin6_addr))
		return prefix_from_bytes(&ipv6->sin6_addr.s6_addr32[3], false);
	return prefix_from_bytes(&ipv6->sin6_addr, true);
}

static bool is_loopback(const struct prefix *host)
{
	if (host->ipv6)
		return !host->address.high && host->address.low == 1;
	return host->address.high >> 56 == IN_LOOPBACKNET;
}

bool client_address_find(const struct http_request *request, bool proxy, struct prefix *source)
{
	/*
	 * Only the peer tells: diverting brings strangers to a listener that is bound to
	 * loopback.
	 */
	struct prefix peer = host_of(&request->peer);

	if (proxy && is_loopback(&peer))
		return forwarded_parse(last_forwarded(request) ?: "", source);
	/* Not before, or 64:ff9b::127.0.0.1 would be taken for the proxy. */
	peer = prefix_as_client(peer);
	*source = client_address_source(peer.address, peer.ipv6);
	return true;
}
