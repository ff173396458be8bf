#include "replay/suggest/server_ports.h"

#include <netinet/in.h>

#define FIRST_EPHEMERAL_PORT 32768
/* Less than this is a scan or a stray. */
#define LEAST_ONE_IN 100

/* SSH, DHCP and BGP: limiting these can cut a host off, so that takes the operator's word. */
static const __u16 lifelines[] = { 22, 67, 68, 179, 546, 547 };

bool server_ports_is_request(const struct pkt_event *seen)
{
	for (size_t i = 0; i < ARRAY_SIZE(lifelines); i++)
		if (seen->port == lifelines[i])
			return false;
	/* QUIC's servers send Initial packets too, so only TCP's opening tells the direction. */
	if (seen->protocol == IPPROTO_TCP && seen->flags & PKT_F_OPENS)
		return true;
	return seen->port <= seen->source_port && seen->port < FIRST_EPHEMERAL_PORT;
}

void server_ports_count(struct server_ports *servers, __u16 port)
{
	servers->packets[port]++;
	servers->total++;
}

static bool take_ports(const struct server_ports *servers, __u64 least, struct ports *ports)
{
	*ports = (struct ports){};
	for (__u32 port = 1; port < ARRAY_SIZE(servers->packets); port++) {
		if (servers->packets[port] < least)
			continue;
		if (ports->count && ports->ranges[ports->count - 1].last == port - 1)
			ports->ranges[ports->count - 1].last = port;
		else if (ports->count < MAX_PORT_RANGES)
			ports->ranges[ports->count++] = (struct port_range){ port, port };
		else
			return false;
	}
	return true;
}

struct ports server_ports_choose(const struct server_ports *servers)
{
	__u64 least = servers->total / LEAST_ONE_IN + 1;
	struct ports ports;

	while (!take_ports(servers, least, &ports))
		least *= 2;
	return ports;
}
