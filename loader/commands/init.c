#include <errno.h>
#include <netinet/in.h>

#include "base/util.h"
#include "commands/common/command.h"
#include "commands/common/ssh_session.h"
#include "kernel/tcp/sock_diag.h"

#define SSH_PORT 22
#define DNS_PORT 53

static const char preamble[] =
	"# A starting policy, from what this host served when `xdplimit init` ran.\n"
	"# Its rates are far above an honest client's. `xdplimit suggest` finds tighter ones.\n\n"
	"# Under `xdplimit run`, a flood is limited for as long as there is evidence against it.\n"
	"adaptive: {}\n\n"
	"# Log what happens on standard output, which systemd puts in the journal. To be told of\n"
	"# attacks, add `notify`. `xdplimit attacks` lists them afterwards.\n"
	"events: {}\n\n";

static const char groups[] =
	"groups:\n"
	"  # A load balancer or a proxy in front speaks for many clients, so no limit per source\n"
	"  # meets it.\n"
	"  private: { addresses: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, \"fc00::/7\"] }\n";

static const char admin[] = "  # Where your SSH session came from. Put a CDN's ranges here too.\n"
			    "  trusted: { addresses: [\"%s\"] }\n"
			    "allow: [trusted]\n";

static const char ping[] = "  # Answers to this host's own pings are established, and pass.\n"
			   "  - name: ping\n"
			   "    match: { protocol: icmp, established: false }\n"
			   "    rate: 2k/s\n";

static const char connections[] =
	"  # What listens for TCP, but for SSH. Beyond the rate, a SYN must prove its source, so\n"
	"  # a forger cannot use up a client's.\n"
	"  - name: connections\n"
	"    match: { except: private, protocol: tcp, ports: [%s] }\n"
	"    count: connections\n"
	"    rate: 2k/s\n"
	"    burst: 10k\n"
	"    action: verify\n\n";

static const char queries[] = "  # Beyond the rate, a DNS query is told to come over TCP.\n"
			      "  - name: queries\n"
			      "    match: { except: private, protocol: udp, ports: 53 }\n"
			      "    rate: 20k/s\n"
			      "    action: verify\n\n";

static const char datagrams[] =
	"  # What listens for UDP. A tunnel or a game may send at any rate, so this only counts\n"
	"  # what it would refuse: see `xdplimit stats`, then take `observe` out.\n"
	"  - name: datagrams\n"
	"    match: { protocol: udp, ports: [%s], established: false }\n"
	"    rate: 200/s\n"
	"    observe: true\n\n";

static const char forwarded[] =
	"  # This host forwards, to containers or to other machines. Each gets a cap of its own.\n"
	"  - name: forwarded\n"
	"    match: { protocol: tcp, ports: [%s] }\n"
	"    count: connections\n"
	"    per: destination\n"
	"    rate: 20k/s\n"
	"    action: verify\n\n";

/* Prints @format, with as many of @served as a match can hold for its %s, unless there are none. */
static void print_limit(const char *format, const bool served[PORT_COUNT])
{
	char text[MAX_PORT_RANGES * 16], *end = text;
	struct ports ports = {};
	struct error ignored;
	int left_out = 0;

	for (int port = 1; port < PORT_COUNT; port++)
		left_out += served[port] &&
			    ports_insert(&ports, (struct port_range){ port, port }, &ignored);
	for (int i = 0; i < ports.count; i++)
		end += sprintf(end, "%s%.11s", i ? ", " : "",
			       port_range_format(ports.ranges[i]).text);
	if (left_out)
		printf("  # %d higher ports did not fit in the next limit.\n", left_out);
	if (ports.count)
		printf(format, text);
}

int init_command(const struct args *args)
{
	static bool tcp[PORT_COUNT], udp[PORT_COUNT], any[PORT_COUNT];
	struct session session = { .port = SSH_PORT };
	bool remote = session_find(&session), has_dns;
	struct iface iface;
	struct error err;

	if (args->json)
		return misusef("init prints a policy with comments, which JSON cannot hold");
	if (iface_find(args->operands[0], &iface, &err) || sockets_list(IPPROTO_TCP, tcp, &err) ||
	    sockets_list(IPPROTO_UDP, udp, &err))
		return fail(&err);
	for (int port = 0; port < PORT_COUNT; port++) {
		any[port] = port != SSH_PORT && port != session.port;
		tcp[port] &= any[port];
	}
	has_dns = udp[DNS_PORT];
	udp[DNS_PORT] = false;

	fputs(preamble, stdout);
	fputs(groups, stdout);
	if (remote)
		printf(admin, prefix_format(&session.client).text);
	puts("\nlimits:");
	print_limit(connections, tcp);
	fputs(has_dns ? queries : "", stdout);
	print_limit(datagrams, udp);
	if (iface_forwards(&iface))
		print_limit(forwarded, any);
	fputs(ping, stdout);
	return EXIT_SUCCESS;
}
