#include "kernel/host/gauges.h"

#include <ctype.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <string.h>

#include "base/util.h"
#include "kernel/host/links.h"
#include "kernel/host/proc.h"
#include "kernel/tcp/sock_diag.h"

/* Of the numbers on a CPU's line in /proc/stat. */
#define SOFTIRQ_COLUMN 7
/* A socket has a backlog if one part in so many of its buffer is in use. */
#define BACKLOG_PART 4

static int on_socket(const struct inet_diag_msg *socket, void *context)
{
	const __u32 *memory = socket_memory(socket);
	__u16 port = ntohs(socket->id.idiag_sport);
	struct gauges *gauges = context;

	if (!memory)
		return 0;
	gauges->udp_drops[port] += memory[SK_MEMINFO_DROPS];
	gauges->udp_is_behind[port] |=
		memory[SK_MEMINFO_RMEM_ALLOC] > memory[SK_MEMINFO_RCVBUF] / BACKLOG_PART;
	return 0;
}

static void read_cpu(const char *line, void *context)
{
	struct gauges *gauges = context;
	__u64 cpu, ticks = 0;
	char *next;

	if (strncmp(line, "cpu", 3) != 0 || !isdigit(line[3]))
		return;
	cpu = strtoul(line + 3, &next, 10);
	for (int column = 0; column < SOFTIRQ_COLUMN; column++)
		ticks = strtoull(next, &next, 10);
	if (cpu < MAX_GAUGED_CPUS)
		gauges->softirq_ns[cpu] = ticks * (NS_PER_S / sysconf(_SC_CLK_TCK));
}

void gauges_read(const struct generation *gen, struct gauges *gauges)
{
	__u64 most = proc_number("/proc/sys/net/netfilter/nf_conntrack_max", "");
	__u64 used = proc_number("/proc/sys/net/netfilter/nf_conntrack_count", "");
	struct links links;

	memset(gauges, 0, sizeof(*gauges));
	gauges->at_ns = time_ns(CLOCK_MONOTONIC);
	gauges->datagrams_read = proc_number("/proc/net/snmp", "Udp:") +
				 proc_number("/proc/net/snmp6", "Udp6InDatagrams");
	gauges->conntrack_use = most ? (double)used / (double)most : 0;
	sockets_walk_servers(IPPROTO_UDP, on_socket, gauges);
	proc_visit("/proc/stat", read_cpu, gauges);
	links_read(&links);
	for (size_t i = 0; i < links.count; i++)
		if (generation_find_iface(gen, links.items[i].ifindex) >= 0)
			gauges->card_drops += links.items[i].missed;
	links_free(&links);
}
