#include "tests/bench/race.h"

#include <err.h>
#include <linux/if_ether.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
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
	const struct course *course;
	int driver;
	__u32 packets;
	__u64 cpu_ns;
};

struct rivals_bpf *rivals_load(void)
{
	struct rivals_bpf *rivals = rivals_bpf__open_and_load();

	if (!rivals)
		err(EXIT_FAILURE, "cannot load the rivals");
	return rivals;
}

struct generation *contender_load(const char *format, ...)
{
	struct generation *gen;
	struct policy *policy;
	struct error error;
	struct lists lists;
	char yaml[2048];
	va_list args;

	va_start(args, format);
	vsnprintf(yaml, sizeof(yaml), format, args);
	va_end(args);
	if (policy_parse(yaml, strlen(yaml), "policy", "/", &policy, &error) ||
	    lists_load(policy, &lists, &error) ||
	    generation_load(&(struct load_opts){ policy, &lists }, &gen, &error))
		errx(EXIT_FAILURE, "%s", error.text);
	lists_free(&lists);
	policy_free(policy);
	return gen;
}

struct course course_of_udp(bool ipv6, __u32 sources)
{
	struct course course = { .frame_bytes = FRAME_BYTES, .sources = sources, .threads = 1 };
	struct ethhdr eth = { .h_proto = htons(ipv6 ? ETH_P_IPV6 : ETH_P_IP) };
	struct iphdr ip4 = { .version = 4,
			     .ihl = sizeof(ip4) / 4,
			     .tot_len = htons(FRAME_BYTES - sizeof(eth)),
			     .ttl = 64,
			     .protocol = IPPROTO_UDP };
	struct ipv6hdr ip6 = { .version = 6,
			       .payload_len = htons(FRAME_BYTES - sizeof(eth) - sizeof(ip6)),
			       .nexthdr = IPPROTO_UDP };
	size_t ip_bytes = ipv6 ? sizeof(ip6) : sizeof(ip4);
	struct udphdr udp = { .source = htons(40000),
			      .dest = htons(443),
			      .len = htons(FRAME_BYTES - sizeof(eth) - ip_bytes) };

	for (int kind = 0; kind < FRAME_KINDS; kind++) {
		__u8 *end = mempcpy(course.frames[kind], &eth, sizeof(eth));

		end = mempcpy(end, ipv6 ? (void *)&ip6 : &ip4, ip_bytes);
		memcpy(end, &udp, sizeof(udp));
	}
	return course;
}

static void *runner_main(void *arg)
{
	struct runner *runner = arg;
	const struct course *course = runner->course;
	struct xdp_md ctx = { .data_end = course->frame_bytes, .ingress_ifindex = course->ifindex };
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = course->frames[0],
		    .data_size_in = course->frame_bytes, .ctx_in = &ctx, .ctx_size_in = sizeof(ctx),
		    .repeat = runner->packets);
	__u64 start_ns = time_ns(CLOCK_THREAD_CPUTIME_ID);

	if (bpf_prog_test_run_opts(runner->driver, &run))
		err(EXIT_FAILURE, "cannot run the driver");
	if (run.retval == XDP_ABORTED)
		errx(EXIT_FAILURE, "the driver did not reach its subject");
	runner->cpu_ns = time_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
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

/* Returns the driver that can call @program. */
static int driver_hand(struct rivals_bpf *rivals, int program)
{
	__u32 key = 0;

	if (!bpf_map_update_elem(bpf_map__fd(rivals->maps.subject), &key, &program, BPF_ANY))
		return bpf_program__fd(rivals->progs.drive);
	if (bpf_map_update_elem(bpf_map__fd(rivals->maps.linear_subject), &key, &program, BPF_ANY))
		err(EXIT_FAILURE, "cannot hand the driver its subject");
	return bpf_program__fd(rivals->progs.drive_linear);
}

static void frame_head_fill(struct frame_head *head, const __u8 *frame)
{
	memcpy(head->eth, frame, sizeof(head->eth));
	memcpy(head->words, frame + sizeof(head->eth), sizeof(head->words));
}

double lap(struct rivals_bpf *rivals, const struct course *course, int program, __u32 packets)
{
	struct workload *workload = &rivals->bss->workload;
	struct runner runners[MAX_THREADS];
	int driver = driver_hand(rivals, program);
	__u64 cpu_ns = 0;

	for (int kind = 0; kind < FRAME_KINDS; kind++)
		frame_head_fill(&workload->kinds[kind], course->frames[kind]);
	frame_head_fill(&workload->random, course->random);
	workload->frame_bytes = course->frame_bytes;
	workload->sources = course->sources;

	for (int i = 0; i < course->threads; i++) {
		runners[i] =
			(struct runner){ .course = course, .driver = driver, .packets = packets };
		runner_start(&runners[i], i);
	}
	for (int i = 0; i < course->threads; i++) {
		pthread_join(runners[i].thread, NULL);
		cpu_ns += runners[i].cpu_ns;
	}
	return (double)cpu_ns / packets / course->threads;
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

void race(struct rivals_bpf *rivals, const struct course *course, const int *programs, int count,
	  double *ns)
{
	/* A cheap course gets longer laps. */
	__u32 packets = ROUND_PACKETS * (course->sources && course->sources <= 1024 ? 5 : 1);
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
}

void print_ratio(double rival_ns, double own_ns, double target)
{
	printf(" %9.1f %9.1f %6.2fx", rival_ns, own_ns, rival_ns / own_ns);
	if (target)
		printf("  target %.1fx%s", target, rival_ns / own_ns < target ? ", MISSED" : "");
	putchar('\n');
	fflush(stdout);
}
