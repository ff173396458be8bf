/* Random arrivals, judged packet for packet by the program and by a model of each algorithm. */
#include <stdio.h>

#include "tests/support/rig.h"

#define SEEDS 4
#define SOURCES 4
#define PACKETS 2500
#define SMALLEST_FRAME 60

/*
 * Times are whole milliseconds, and byte rates whole hundreds per tenths of a second. A bucket then
 * never misses by less than the last bit of the program's fixed point, so the two agree exactly.
 */
struct model {
	enum algorithm algorithm;
	bool bytes;
	__u64 rate, period_ms, burst, slices;
};

/* What a source has been let through. */
struct history {
	struct {
		__u64 ms, cost;
	} sent[PACKETS];
	int count;
};

/* No range of time that ends now may hold more than the burst and what it earns. */
static bool bucket_admits(const struct model *model, const struct history *past, __u64 ms,
			  __u64 cost)
{
	for (int i = past->count - 1; i >= 0; i--) {
		cost += past->sent[i].cost;
		if (cost * model->period_ms >
		    model->burst * model->period_ms + (ms - past->sent[i].ms) * model->rate)
			return false;
	}
	return true;
}

static __u64 model_slice(const struct model *model, __u64 ms)
{
	return (RIG_START_NS / NS_PER_MS + ms) * model->slices / model->period_ms;
}

static bool window_admits(const struct model *model, const struct history *past, __u64 ms,
			  __u64 cost)
{
	for (int i = 0; i < past->count; i++)
		if (model_slice(model, ms) - model_slice(model, past->sent[i].ms) < model->slices)
			cost += past->sent[i].cost;
	return cost <= model->rate;
}

static struct model load_random(struct rig *rig, enum algorithm algorithm, bool bytes, __u64 *seed)
{
	struct model model = { algorithm, bytes };
	__u64 packet = bytes ? DEFAULT_FRAME_BYTES : 1;
	char extra[32] = "";

	model.rate = (2 + rig_random(seed, 30)) * (bytes ? 800 : 1);
	model.period_ms = (1 + rig_random(seed, 70)) * 100;
	switch (algorithm) {
	case ALGORITHM_TOKEN_BUCKET:
		model.burst = packet + rig_random(seed, model.rate);
		snprintf(extra, sizeof(extra), "burst: %llu", model.burst);
		break;
	case ALGORITHM_LEAKY_BUCKET:
		model.burst = packet;
		break;
	case ALGORITHM_FIXED_WINDOW:
		model.slices = 1;
		break;
	case ALGORITHM_SLIDING_WINDOW:
		model.slices = 2 + rig_random(seed, MAX_SLICES - 1);
		snprintf(extra, sizeof(extra), "slices: %llu", model.slices);
		break;
	}
	rig->tick_ns = 1;
	rig_load(rig, "limits: [{name: a, algorithm: %s, count: %s, rate: %llu/%llums, %s}]",
		 algorithm_names[algorithm], bytes ? "bytes" : "packets", model.rate,
		 model.period_ms, extra);
	return model;
}

/* Mostly bursts and short gaps, with a few pauses of about a period. */
static __u64 random_gap_ms(const struct model *model, __u64 *seed)
{
	__u64 kind = rig_random(seed, 200);

	if (kind < 100)
		return 0;
	return rig_random(seed, kind < 199 ? 2 + model->period_ms / 30 : 2 * model->period_ms);
}

static void check_run(struct rig *rig, enum algorithm algorithm, bool bytes, __u64 first_seed)
{
	static struct history histories[SOURCES];
	__u64 seed = first_seed, ms = 0, passed = 0;
	struct model model = load_random(rig, algorithm, bytes, &seed);

	for (int source = 0; source < SOURCES; source++)
		histories[source].count = 0;
	for (int i = 0; i < PACKETS; i++) {
		/* Source 0 is the heaviest, and the last seldom sends. */
		__u32 source = rig_random(&seed, 1 + rig_random(&seed, SOURCES));
		__u32 length = SMALLEST_FRAME +
			       rig_random(&seed, DEFAULT_FRAME_BYTES - SMALLEST_FRAME + 1);
		struct frame udp = FRAME(.source = SOURCE_A, .length = length);
		struct history *past = &histories[source];
		__u64 cost = bytes ? length : 1;
		bool admits;

		ms += random_gap_ms(&model, &seed);
		admits = (model.slices ? window_admits : bucket_admits)(&model, past, ms, cost);
		frame_set_source(&udp, source);
		rig_set_clock(rig, ms * NS_PER_MS);
		if (rig_passes(rig, &udp, 1) != admits)
			fail_msg("seed %llu: packet %d, at %llu ms, should %s", first_seed, i, ms,
				 admits ? "pass" : "be refused");
		if (!admits)
			continue;
		past->sent[past->count].ms = ms;
		past->sent[past->count++].cost = cost;
		passed++;
	}
	assert_int_equal(rig_passed(rig, "a"), passed);
	/* A run in which nearly all pass, or nearly none, would show little. */
	assert_in_range(passed, PACKETS / 50, PACKETS - PACKETS / 50);
}

/* Odd seeds count bytes. */
static void check(struct rig *rig, enum algorithm algorithm)
{
	for (__u64 seed = 0; seed < SEEDS; seed++)
		check_run(rig, algorithm, seed % 2, 100 * algorithm + seed);
}

static void a_token_bucket_agrees_with_its_model(void **state)
{
	check(*state, ALGORITHM_TOKEN_BUCKET);
}

static void a_leaky_bucket_agrees_with_its_model(void **state)
{
	check(*state, ALGORITHM_LEAKY_BUCKET);
}

static void a_fixed_window_agrees_with_its_model(void **state)
{
	check(*state, ALGORITHM_FIXED_WINDOW);
}

static void a_sliding_window_agrees_with_its_model(void **state)
{
	check(*state, ALGORITHM_SLIDING_WINDOW);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST_BOTH_PATHS(a_token_bucket_agrees_with_its_model),
		RIG_TEST(a_leaky_bucket_agrees_with_its_model),
		RIG_TEST(a_fixed_window_agrees_with_its_model),
		RIG_TEST(a_sliding_window_agrees_with_its_model),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
