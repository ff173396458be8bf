/* Limits on measured harm, with scripted gauges: no test can fill a card's ring or a core. */
#include <string.h>

#include "flood/signature.h"
#include "kernel/flood/live_limits.h"
#include "service/adaptive/apply.h"
#include "service/adaptive/relief.h"
#include "tests/support/rig.h"

#define STEP_NS (NS_PER_S / 2)
#define PORT 27015

static struct {
	struct daemon daemon;
	struct reliefs reliefs;
	struct gauges gauges;
	struct traffic traffic;
	struct finding finding;
} host;

/* The linker takes these three in place of the service's own. */
void say(const char *format, ...)
{
}

void gauges_read(const struct generation *gen, struct gauges *gauges)
{
	*gauges = host.gauges;
}

int adaptive_apply(struct daemon *daemon, struct live_limit *limit, __u64 for_ns, __u32 *busy,
		   struct error *err)
{
	return live_limit_apply(daemon->inst.gen, limit, for_ns, busy, err);
}

static void start(struct rig *rig)
{
	memset(&host, 0, sizeof(host));
	rig_load(rig, "adaptive: {}");
	host.daemon.inst.gen = rig->sim.gen;
	host.traffic.duration_ns = NS_PER_S;
}

/* Each of @count senders sends @samples times ten packets a second. */
static void send_from(int count, int samples, __u8 protocol)
{
	struct reservoir *strays = &host.traffic.strays;

	for (int sender = 0; sender < count; sender++) {
		struct pkt_sample sample = { .weight = 10 };

		sample.fields[PKT_PROTOCOL] = protocol;
		sample.fields[PKT_PORT] = PORT;
		sample.fields[PKT_SOURCE] = strays->count;
		for (int i = 0; i < samples; i++)
			strays->items[strays->count++] = sample;
	}
}

/* Returns the rate of the limit that is then in force, or 0. */
static __u32 step(struct rig *rig)
{
	struct live_limit limit;
	__u32 busy = 0;

	rig_advance(rig, STEP_NS);
	host.gauges.at_ns += STEP_NS;
	if (reliefs_review(&host.reliefs, &host.daemon, &host.traffic, &busy))
		reliefs_begin(&host.reliefs, &host.daemon, &host.traffic, &host.finding, &busy);
	return live_limit_read(rig->sim.gen, 0, &limit) ? limit.per_s : 0;
}

static __u32 socket_step(struct rig *rig, int read_per_s, int dropped_per_s)
{
	host.gauges.datagrams_read += read_per_s / 2;
	host.gauges.udp_drops[PORT] += dropped_per_s / 2;
	return step(rig);
}

static void a_heavy_sender_keeps_what_the_service_reads_beside_the_light(void **state)
{
	__u32 per_s = 0;
	int steps = 0;

	start(*state);
	send_from(1, 900, IPPROTO_UDP);
	send_from(20, 5, IPPROTO_UDP);
	for (int i = 0; i < 3; i++)
		assert_int_equal(socket_step(*state, 3000, 7000), 0);
	assert_int_equal(socket_step(*state, 3000, 7000), 2000);
	/* While nothing is dropped it gets more, until it needs no limit. */
	do {
		per_s = socket_step(*state, 3000, 0);
		assert_true(per_s > 2000 || (!per_s && steps > 5));
	} while (per_s && ++steps < 20);
	assert_int_equal(per_s, 0);
}

static void a_limit_that_does_not_help_is_withdrawn_and_rests(void **state)
{
	int limited = 0;

	start(*state);
	send_from(1, 900, IPPROTO_UDP);
	send_from(20, 5, IPPROTO_UDP);
	for (int i = 0; i < 120; i++)
		limited += !!socket_step(*state, 3000, 7000);
	assert_int_equal(limited, 8);
	for (int i = 0; i < 20; i++)
		limited += !!socket_step(*state, 3000, 7000);
	assert_true(limited > 8);
}

static void a_stalled_service_and_equal_senders_get_no_limit(void **state)
{
	start(*state);
	send_from(1, 900, IPPROTO_UDP);
	send_from(20, 5, IPPROTO_UDP);
	for (int i = 0; i < 10; i++)
		assert_int_equal(socket_step(*state, 0, 10000), 0);
	start(*state);
	send_from(10, 100, IPPROTO_UDP);
	for (int i = 0; i < 10; i++)
		assert_int_equal(socket_step(*state, 3000, 7000), 0);
}

static __u32 harmed_step(struct rig *rig, enum harm harm)
{
	host.gauges.card_drops += harm == HARM_CARD ? 5000 : 0;
	host.gauges.softirq_ns[1] += harm == HARM_CORE ? STEP_NS : STEP_NS / 2;
	host.gauges.conntrack_use = harm == HARM_CONNTRACK ? 1 : 0.5;
	return step(rig);
}

static void harm_to_the_host_halves_only_a_flood_that_nobody_reads(void **state)
{
	static const struct {
		__u8 protocol;
		bool is_local, has_few_senders;
		__u32 per_s;
	} cases[] = {
		{ IPPROTO_ICMP, true, true, 5000 }, { IPPROTO_UDP, false, false, 5000 },
		{ IPPROTO_UDP, true, false, 0 },    { IPPROTO_GRE, true, true, 0 },
		{ IPPROTO_TCP, false, false, 0 },
	};

	for (enum harm harm = HARM_CARD; harm < HARM_COUNT; harm++) {
		for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
			struct attack *attack = host.finding.attacks;

			start(*state);
			send_from(1000, 1, cases[i].protocol);
			*attack = (struct attack){ .limit.flood_per_s = 10000,
						   .is_local = cases[i].is_local,
						   .has_few_senders = cases[i].has_few_senders };
			attack->limit.signature.clauses[PKT_PROTOCOL] =
				clause_only(cases[i].protocol);
			host.finding.count = 1;
			for (int calm = 0; calm < 5; calm++)
				assert_int_equal(harmed_step(*state, HARM_COUNT), 0);
			assert_int_equal(harmed_step(*state, harm) + harmed_step(*state, harm), 0);
			assert_int_equal(harmed_step(*state, harm), cases[i].per_s);
			assert_int_equal(harmed_step(*state, harm), cases[i].per_s / 2);
			for (int calm = 0; calm < 20; calm++)
				harmed_step(*state, HARM_COUNT);
			assert_int_equal(harmed_step(*state, HARM_COUNT), 0);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_heavy_sender_keeps_what_the_service_reads_beside_the_light),
		RIG_TEST(a_limit_that_does_not_help_is_withdrawn_and_rests),
		RIG_TEST(a_stalled_service_and_equal_senders_get_no_limit),
		RIG_TEST(harm_to_the_host_halves_only_a_flood_that_nobody_reads),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
