/* Whole policies against the textbook limiter. Run it from the top of the tree, for examples/. */
#include <err.h>
#include <getopt.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "kernel/dynset/dynset.h"
#include "kernel/state/counters.h"
#include "kernel/tcp/flows.h"
#include "tests/bench/race.h"

#define RUNS 5
#define MAX_RUNS 99
/* A few random sources are in an example's lists, or banned. */
#define STRAY_PART 0.001

#define ONE_LIMIT "limits: [{name: default, rate: 100/s, burst: 200}]"
#define SYNS "match: {ports: [80, 443]}, count: connections"
#define SPENT_CAP                                               \
	"limits:\n"                                             \
	"- {name: cap, " SYNS ", per: all, rate: 1000/s}\n"     \
	"- {name: client, " SYNS ", rate: 100/s, burst: 200}\n" \
	"- {name: network, " SYNS ", prefix: {ipv4: 24, ipv6: 48}, rate: 500/s}\n"

static const struct column {
	const char *name;
	__u32 sources;
} columns[] = { { "1", 1 }, { "1024", 1024 }, { "512k", 512 * 1024 }, { "new", 0 } };

#define COLUMNS ARRAY_SIZE(columns)

/* The limit that refuses at least a part of the packets; with no name, none refuses any. */
struct refusals {
	const char *limit;
	double part;
};

static const struct row {
	const char *name;
	const char *title;
	const char *example; /* a path, or NULL for @yaml */
	const char *yaml;
	enum shape shape;
	bool two_cpus;
	int bans;
	bool reference; /* has every column, no targets, and one run unless more are asked for */
	double targets[COLUMNS]; /* 0 leaves the cell out */
	const char *meets[4];	 /* the limits that count its packets; with none, unmatched */
	struct refusals refusals[COLUMNS];
} rows[] = {
	{
		.name = "one",
		.title = "One limit, 100/s with burst 200, UDP",
		.yaml = ONE_LIMIT,
		.shape = SHAPE_UDP,
		.targets = { 1.5, 1.3, 1.8, 5 },
		.meets = { "default" },
		.refusals = { { "default", 0.99 }, { "default", 0.5 } },
	},
	{
		.name = "syn",
		.title = "website-drop.yaml, SYNs to 443",
		.example = "tests/bench/policies/website-drop.yaml",
		.shape = SHAPE_SYN,
		.targets = { 0.6, 0.5, 1, 2.5 },
		.meets = { "client", "hogs", "network", "origin" },
		.refusals = { { "client", 0.99 }, { "client", 0.5 } },
	},
	{
		.name = "ack",
		.title = "website-drop.yaml, ACKs of established connections",
		.example = "tests/bench/policies/website-drop.yaml",
		.shape = SHAPE_ACK,
		.targets = { 1.2, 1.2 },
	},
	{
		.name = "flows",
		.title = "website.yaml, which follows flows, ACKs of established connections",
		.example = "examples/website.yaml",
		.shape = SHAPE_ACK,
		.targets = { 1, 1 },
	},
	{
		.name = "dns",
		.title = "dns-drop.yaml, UDP queries to 53",
		.example = "tests/bench/policies/dns-drop.yaml",
		.shape = SHAPE_QUERY,
		.targets = { 1, 0.6, 1.4, 3.5 },
		.meets = { "queries", "server" },
		/* The cap passes 200k/s, so the slower the path, the less it refuses. */
		.refusals = { { "queries", 0.99 },
			      { "server", 0.1 },
			      { "server", 0.1 },
			      { "server", 0.1 } },
	},
	{
		.name = "cap",
		.title = "A spent cap, then limits per source and per /24, SYNs",
		.yaml = SPENT_CAP,
		.shape = SHAPE_SYN,
		.targets = { [3] = 10 },
		.meets = { "cap", "client", "network" },
		.refusals = { [3] = { "cap", 0.99 } },
	},
	{
		.name = "cpus",
		.title = "One limit, on two CPUs",
		.yaml = ONE_LIMIT,
		.shape = SHAPE_UDP,
		.two_cpus = true,
		.reference = true,
		.meets = { "default" },
		.refusals = { { "default", 0.99 }, { "default", 0.5 } },
	},
	{
		.name = "bans",
		.title = "One limit, with 10,000 bans of other sources",
		.yaml = ONE_LIMIT,
		.shape = SHAPE_UDP,
		.bans = 10000,
		.reference = true,
		.meets = { "default" },
		.refusals = { { "default", 0.99 }, { "default", 0.5 } },
	},
};

/* What the command line chose: NULL or 0 where it did not. */
struct choice {
	const char *row;
	const char *column;
	int runs;
};

struct timings {
	double values[COLUMNS * MAX_RUNS];
	int count;
};

static void ban_strangers(const struct generation *gen, size_t count)
{
	struct dynset_entries bans = { must(calloc(count + 1, sizeof(*bans.items))), count };
	struct error error;

	for (size_t i = 0; i < count; i++) {
		struct address address = { (__u64)scatter(~i) << 32 };

		bans.items[i].prefix = prefix_of(address, false, 32);
		bans.items[i].until_ns = FOREVER;
	}
	if (dynset_add(gen, &bans, &error))
		errx(EXIT_FAILURE, "%s", error.text);
	free(bans.items);
}

/* As the driver makes them: see rivals.bpf.c and frame_fill(). */
static void open_flows(const struct generation *gen, __u32 sources)
{
	for (__u32 n = 0; n < sources; n++)
		flows_show_tuple(gen, IPPROTO_TCP,
				 (struct prefix[]){
					 {}, prefix_from_bytes(&(__u32){ scatter(n + 1) }, false) },
				 (__be16[]){ htons(443), htons(40000) });
}

static const struct limit_counters *counters_named(const struct generation *gen,
						   const struct totals *totals, const char *name)
{
	struct error error;
	int index = policy_find_limit(gen->policy, name, &error);

	if (index < 0)
		errx(EXIT_FAILURE, "%s", error.text);
	return &totals->limits[index];
}

/* Returns how the counters contradict the cell, or NULL. */
static const char *contradiction(const struct row *row, size_t column, const struct generation *gen,
				 const struct totals *totals, __u64 sent)
{
	const struct refusals *refusals = &row->refusals[column];
	const struct counter *reasons = totals->reasons;
	__u64 claimed = reasons[REASON_admitted].packets + reasons[REASON_observed].packets;

	if (totals->passed.packets + totals->refused.packets != sent)
		return "not every packet was counted once";
	if (!row->meets[0])
		claimed = reasons[REASON_unmatched].packets;
	if (refusals->limit)
		claimed += reasons[REASON_limited].packets;
	if ((double)(sent - claimed) > STRAY_PART * (double)sent)
		return "packets were counted under a reason that the row does not claim";
	for (size_t i = 0; i < ARRAY_SIZE(row->meets) && row->meets[i]; i++)
		if (!counters_named(gen, totals, row->meets[i])->passed.packets)
			return "a limit that should match passed nothing";
	if (refusals->limit &&
	    (double)counters_named(gen, totals, refusals->limit)->refused.packets <
		    refusals->part * (double)sent)
		return "the limit that should refuse them refused too few";
	return NULL;
}

/* A figure means nothing if the packets took another way than the row says. */
static void check_counters(const struct row *row, size_t column, const struct generation *gen,
			   __u64 sent)
{
	struct totals totals;
	struct error error;
	const char *fault;

	if (counters_read(gen, &totals, &error))
		errx(EXIT_FAILURE, "%s", error.text);
	fault = contradiction(row, column, gen, &totals, sent);
	if (!fault)
		return;
	for (int reason = 0; reason < REASON_COUNT; reason++)
		if (totals.reasons[reason].packets)
			warnx("%s: %llu", reason_name(reason), totals.reasons[reason].packets);
	for (int i = 0; i < gen->policy->limit_count; i++)
		warnx("limit %s: passed %llu, refused %llu", gen->policy->limits[i].name,
		      totals.limits[i].passed.packets, totals.limits[i].refused.packets);
	errx(EXIT_FAILURE, "row %s, column %s, %llu packets: %s", row->name, columns[column].name,
	     sent, fault);
}

/* Loads both programs afresh, since where their memory lands changes their speed. */
static void run_once(const struct row *row, size_t column, double ns[2], struct timings *loads_s)
{
	struct course course = { row->shape, columns[column].sources, row->two_cpus ? 2 : 1 };
	struct rivals_bpf *rivals = rivals_load();
	__u64 start_ns = time_ns(CLOCK_MONOTONIC), sent;
	struct generation *gen =
		row->example ? contender_load_file(row->example) : contender_load("%s", row->yaml);
	int programs[] = { bpf_program__fd(rivals->progs.textbook), gen->program };

	loads_s->values[loads_s->count++] =
		(double)(time_ns(CLOCK_MONOTONIC) - start_ns) / NS_PER_S;
	ban_strangers(gen, row->bans);
	open_flows(gen, row->shape == SHAPE_ACK ? course.sources : 0);
	sent = race(rivals, course, programs, 2, ns);
	check_counters(row, column, gen, sent);
	generation_close(gen);
	rivals_bpf__destroy(rivals);
}

static void run_cell(const struct row *row, size_t column, int runs, struct timings *loads_s)
{
	double textbook_ns[MAX_RUNS], own_ns[MAX_RUNS], ratios[MAX_RUNS], ns[2], ratio;
	double target = row->targets[column];

	for (int run = 0; run < runs; run++) {
		run_once(row, column, ns, loads_s);
		textbook_ns[run] = ns[0];
		own_ns[run] = ns[1];
		ratios[run] = ns[0] / ns[1];
	}
	ratio = median(ratios, runs);
	printf("%-5s %7s %9.1f %9.1f %6.2fx %6.2f-%-5.2f %4d", row->name, columns[column].name,
	       median(textbook_ns, runs), median(own_ns, runs), ratio, ratios[0], ratios[runs - 1],
	       runs);
	if (target)
		printf("  target %.1fx%s", target, ratio < target ? ", MISSED" : "");
	putchar('\n');
}

static bool is_chosen(const struct choice *choice, const struct row *row, size_t column)
{
	return (row->reference || row->targets[column]) &&
	       (!choice->row || !strcmp(choice->row, row->name)) &&
	       (!choice->column || !strcmp(choice->column, columns[column].name));
}

static void run_row(const struct row *row, const struct choice *choice)
{
	int runs = choice->runs ?: row->reference ? 1 : RUNS;
	struct timings loads_s = {};
	double load_s;

	for (size_t column = 0; column < COLUMNS; column++) {
		if (!is_chosen(choice, row, column))
			continue;
		if (!loads_s.count)
			puts(row->title);
		run_cell(row, column, runs, &loads_s);
	}
	if (!row->example || !loads_s.count)
		return;
	load_s = median(loads_s.values, loads_s.count);
	printf("%-5s %s is read and loaded in %.2f s (%.2f-%.2f)\n", row->name, row->example,
	       load_s, loads_s.values[0], loads_s.values[loads_s.count - 1]);
}

static __attribute__((noreturn)) void usage(void)
{
	fputs("usage: bench_policies [--row ROW] [--column SOURCES] [--runs N]\n", stderr);
	for (const struct row *row = rows; row < rows + ARRAY_SIZE(rows); row++) {
		fprintf(stderr, "  %-5s %s; sources:", row->name, row->title);
		for (size_t column = 0; column < COLUMNS; column++)
			if (is_chosen(&(struct choice){}, row, column))
				fprintf(stderr, " %s", columns[column].name);
		fputc('\n', stderr);
	}
	exit(2);
}

static struct choice choice_parse(int argc, char **argv)
{
	static const struct option options[] = {
		{ "row", 1, NULL, 'r' }, { "column", 1, NULL, 'c' }, { "runs", 1, NULL, 'n' }, {}
	};
	struct choice choice = {};
	int option;

	while ((option = getopt_long(argc, argv, "r:c:n:", options, NULL)) != -1) {
		char *end;
		long runs;

		switch (option) {
		case 'r':
			choice.row = optarg;
			break;
		case 'c':
			choice.column = optarg;
			break;
		case 'n':
			runs = strtol(optarg, &end, 10);
			if (*end || runs < 1 || runs > MAX_RUNS)
				errx(2, "--runs takes 1 to %d", MAX_RUNS);
			choice.runs = (int)runs;
			break;
		default:
			usage();
		}
	}
	for (size_t cell = 0; optind == argc && cell < ARRAY_SIZE(rows) * COLUMNS; cell++)
		if (is_chosen(&choice, &rows[cell / COLUMNS], cell % COLUMNS))
			return choice;
	usage();
}

int main(int argc, char **argv)
{
	struct choice choice = choice_parse(argc, argv);

	setlinebuf(stdout);
	puts("\nPolicies against the textbook limiter: 64-byte frames, ns a packet, medians of "
	     "runs\n"
	     "row   sources  textbook  xdplimit   ratio    min-max   runs");
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		run_row(&rows[i], &choice);
	return 0;
}
