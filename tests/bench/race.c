#include "tests/bench/race.h"

#include <err.h>
#include <linux/if_ether.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/tcp.h>
#include <linux/udp.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "kernel/bpf_util.h"

#define FRAME_BYTES 64
#define MAX_PROGRAMS 4
#define ROUNDS 9
#define ROUND_PACKETS 400000
/* Enough to fill a table of a million. */
#define WARM_UP_PACKETS 2000000

struct runner {
	pthread_t thread;
	int driver;
	__u32 packets;
	__u8 frame[FRAME_BYTES];
};

struct rivals_bpf *rivals_load(void)
{
	struct rivals_bpf *rivals = rivals_bpf__open_and_load();

	if (!rivals)
		err(EXIT_FAILURE, "cannot load the rivals");
	return rivals;
}

/* Frees @policy. */
static struct generation *contender_of(struct policy *policy)
{
	struct generation *gen;
	struct error error;
	struct lists lists;

	if (lists_load(policy, &lists, &error) ||
	    generation_load(&(struct load_opts){ policy, &lists }, &gen, &error))
		errx(EXIT_FAILURE, "%s", error.text);
	lists_free(&lists);
	policy_free(policy);
	return gen;
}

struct generation *contender_load(const char *format, ...)
{
	struct policy *policy;
	struct error error;
	char yaml[2048];
	va_list args;

	va_start(args, format);
	vsnprintf(yaml, sizeof(yaml), format, args);
	va_end(args);
	if (policy_parse(yaml, strlen(yaml), "policy", "/", &policy, &error))
		errx(EXIT_FAILURE, "%s", error.text);
	return contender_of(policy);
}

struct generation *contender_load_file(const char *path)
{
	struct policy *policy;
	struct error error;

	if (policy_read_file(path, NULL, &policy, &error))
		errx(EXIT_FAILURE, "%s", error.text);
	return contender_of(policy);
}

static void frame_fill(__u8 *frame, enum shape shape, int thread)
{
	bool is_tcp = shape == SHAPE_SYN || shape == SHAPE_ACK;
	struct ethhdr eth = { .h_dest = { thread }, .h_proto = htons(ETH_P_IP) };
	struct iphdr ip = { .version = 4,
			    .ihl = sizeof(ip) / 4,
			    .tot_len = htons(FRAME_BYTES - sizeof(eth)),
			    .ttl = 64,
			    .protocol = is_tcp ? IPPROTO_TCP : IPPROTO_UDP };
	struct ipv6hdr ipv6 = { .version = 6,
				.payload_len = htons(FRAME_BYTES - sizeof(eth) - sizeof(ipv6)),
				.nexthdr = IPPROTO_UDP };
	struct tcphdr tcp = { .source = htons(40000),
			      .dest = htons(443),
			      .doff = 5,
			      .syn = shape == SHAPE_SYN,
			      .ack = shape == SHAPE_ACK };
	size_t ip_bytes = shape == SHAPE_UDP6 ? sizeof(ipv6) : sizeof(ip);
	struct udphdr udp = { .source = tcp.source,
			      .dest = shape == SHAPE_QUERY ? htons(53) : tcp.dest,
			      .len = htons(FRAME_BYTES - sizeof(eth) - ip_bytes) };

	if (shape == SHAPE_UDP6)
		eth.h_proto = htons(ETH_P_IPV6);
	frame = mempcpy(frame, &eth, sizeof(eth));
	frame = mempcpy(frame, shape == SHAPE_UDP6 ? (void *)&ipv6 : &ip, ip_bytes);
	if (is_tcp)
		memcpy(frame, &tcp, sizeof(tcp));
	else
		memcpy(frame, &udp, sizeof(udp));
}

static void *runner_main(void *arg)
{
	struct runner *runner = arg;
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = runner->frame, .data_size_in = FRAME_BYTES,
		    .repeat = runner->packets);

	if (bpf_prog_test_run_opts(runner->driver, &run) || run.retval == XDP_ABORTED)
		errx(EXIT_FAILURE, "the driver did not reach its subject");
	return NULL;
}

static void runner_start(struct runner *runner, int cpu)
{
	pthread_attr_t attributes;
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	pthread_attr_init(&attributes);
	pthread_attr_setaffinity_np(&attributes, sizeof(cpus), &cpus);
	if (pthread_create(&runner->thread, &attributes, runner_main, runner))
		errx(EXIT_FAILURE, "cannot run on CPU %d", cpu);
	pthread_attr_destroy(&attributes);
}

/* The driver times itself: the system call also waits for milliseconds, before and after. */
static double lap(struct rivals_bpf *rivals, struct course course, int program, __u32 packets)
{
	struct runner runners[MAX_THREADS] = {};
	struct workload *traffic = rivals->bss->traffic;
	__u32 key = 0;
	double ns = 0;

	if (bpf_map_update_elem(bpf_map__fd(rivals->maps.subject), &key, &program, BPF_ANY))
		err(EXIT_FAILURE, "cannot hand the driver its subject");
	for (int i = 0; i < course.threads; i++) {
		traffic[i] = (struct workload){ traffic[i].sequence, course.sources, packets };
		runners[i].driver = bpf_program__fd(rivals->progs.drive);
		runners[i].packets = packets;
		frame_fill(runners[i].frame, course.shape, i);
		runner_start(&runners[i], i);
	}
	for (int i = 0; i < course.threads; i++) {
		pthread_join(runners[i].thread, NULL);
		ns += (double)(traffic[i].end_ns - traffic[i].start_ns) / packets / course.threads;
	}
	return ns;
}

static int compare_doubles(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

double median(double *values, int count)
{
	qsort(values, count, sizeof(*values), compare_doubles);
	return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

__u64 race(struct rivals_bpf *rivals, struct course course, const int *programs, int count,
	   double *ns)
{
	/* A cheap course gets longer laps, so that two threads run together for most of one. */
	__u32 packets = ROUND_PACKETS * (course.sources && course.sources <= 1024 ? 5 : 1);
	double laps[MAX_PROGRAMS][ROUNDS];

	for (int i = 0; i < count; i++)
		lap(rivals, course, programs[i], WARM_UP_PACKETS);
	for (int round = 0; round < ROUNDS; round++) {
		double empty = lap(rivals, course, bpf_program__fd(rivals->progs.empty), packets);

		for (int i = 0; i < count; i++)
			laps[i][round] = lap(rivals, course, programs[i], packets) - empty;
	}
	for (int i = 0; i < count; i++)
		ns[i] = median(laps[i], ROUNDS);
	return (WARM_UP_PACKETS + (__u64)ROUNDS * packets) * course.threads;
}

void print_ratio(double rival_ns, double own_ns, double target)
{
	printf(" %9.1f %9.1f %6.2fx", rival_ns, own_ns, rival_ns / own_ns);
	if (target)
		printf("  target %.1fx%s", target, rival_ns / own_ns < target ? ", MISSED" : "");
	putchar('\n');
	fflush(stdout);
}
