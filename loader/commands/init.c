#include <errno.h>
#include <glob.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"
#include "commands/common/command.h"
#include "commands/common/ssh_session.h"
#include "kernel/tcp/sock_diag.h"

#define SSH_PORT 22
#define DNS_PORT 53
#define HTTP_PORT 80
#define HTTPS_PORT 443
#define GATE "127.0.0.1:8430"
#define RECIPES "/usr/share/doc/xdplimit/examples/gate"

struct web_server {
	const char *process;
	const char *keys; /* of the gate */
	const char *step;
	const char *log; /* if it reports no answers */
};

/* A proxy comes before what it may stand in front of. */
static const struct web_server web_servers[] = {
	{ "haproxy", ", spoe: 127.0.0.1:8432",
	  "copy the marked lines of " RECIPES "/haproxy.cfg to HAProxy's configuration" },
	{ "traefik", "", "add the middleware in " RECIPES "/traefik-dynamic.yaml to Traefik",
	  "{ log: /var/log/traefik/access.log, format: traefik }" },
	{ "caddy", "", "import " RECIPES "/xdplimit.caddy, and add 'import xdplimit' to each site",
	  "{ log: /var/log/caddy/access.log, format: caddy }" },
	{ "nginx", "",
	  "install libnginx-mod-http-xdplimit, and add 'xdplimit " GATE
	  ";' to nginx's http block" },
};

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

static const char gate[] =
	"# The web server asks about each request. While the application is strained, earlier\n"
	"# visitors go first, and newcomers are challenged. To connect the web server,\n"
	"# %s.\n"
	"gate: { listen: " GATE "%s }\n";

static const char access_log[] =
	"# The application is protected only once its access log, with times, is named here.\n"
	"# watch: %s\n";

static const char no_gate[] =
	"# nginx, HAProxy, Caddy or Traefik could ask about each request, and so keep the site\n"
	"# up under a flood of them. None was found outside a container.\n"
	"# gate: { listen: " GATE " }\n\n";

static const char crawlers[] =
	"  # Search engines, verified by DNS. They keep a share of a strained application.\n"
	"  crawlers:\n"
	"    dns: [googlebot.com, search.msn.com, applebot.apple.com, yandex.com]\n";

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

/* Only root may see where another user's process runs. For others, it is taken to be here. */
static bool shares_our_network(const char *process)
{
	struct stat ours, its;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/ns/net", process);
	if (stat(path, &its))
		return errno == EACCES;
	return !stat("/proc/self/ns/net", &ours) && ours.st_ino == its.st_ino;
}

static bool is_named(const char *process, const char *wanted)
{
	char path[PATH_MAX], name[32];
	bool is_read;
	FILE *file;

	snprintf(path, sizeof(path), "%s/comm", process);
	file = fopen(path, "re");
	if (!file)
		return false;
	is_read = fscanf(file, "%31s", name) == 1;
	fclose(file);
	return is_read && !strcmp(name, wanted);
}

static const struct web_server *find_web_server(void)
{
	const struct web_server *found = NULL;
	glob_t processes = {};

	glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &processes);
	for (size_t kind = 0; !found && kind < ARRAY_SIZE(web_servers); kind++)
		for (size_t i = 0; i < processes.gl_pathc; i++)
			if (is_named(processes.gl_pathv[i], web_servers[kind].process) &&
			    shares_our_network(processes.gl_pathv[i]))
				found = &web_servers[kind];
	globfree(&processes);
	return found;
}

static void print_gate(const struct web_server *server)
{
	printf(gate, server->step, server->keys);
	if (server->log)
		printf(access_log, server->log);
	putchar('\n');
	/* The policy is going to a file, which may not be read. */
	if (!isatty(STDOUT_FILENO))
		fprintf(stderr, "Found %s. To protect it from floods of requests, %s.\n",
			server->process, server->step);
}

int init_command(const struct args *args)
{
	static bool tcp[PORT_COUNT], udp[PORT_COUNT], any[PORT_COUNT];
	struct session session = { .port = SSH_PORT };
	bool remote = session_find(&session), has_dns;
	const struct web_server *web_server = find_web_server();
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
	if (web_server)
		print_gate(web_server);
	else if (tcp[HTTP_PORT] || tcp[HTTPS_PORT])
		fputs(no_gate, stdout);
	fputs(groups, stdout);
	if (web_server)
		fputs(crawlers, stdout);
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
