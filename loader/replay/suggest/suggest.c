#include "replay/suggest/suggest.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"

static const __u32 percentile_ppm[PERCENTILES] = { 500000, 900000, 990000, 999000, WHOLE_PPM };

/* Rounded up, so that a promise is never less than was asked. */
static size_t share_of(size_t count, __u32 ppm)
{
	return howmany((__u64)count * ppm, WHOLE_PPM);
}

static int compare_values(const void *left, const void *right)
{
	const double *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

static int compare_clients(const void *left, const void *right)
{
	const struct client *a = *(struct client *const *)left, *b = *(struct client *const *)right;

	if (a->outlier != b->outlier)
		return b->outlier - a->outlier;
	return compare_values(&b->weight, &a->weight)
		       ?: address_compare(a->address.address, b->address.address);
}

static void sort_clients(struct source_stats *stats)
{
	qsort(stats->clients, stats->count, sizeof(struct client *), compare_clients);
}

/*
 * Packets and connections do not compare. So a source weighs the most by which, in any measure,
 * it exceeds the last source that a limit on that measure alone would have to spare.
 */
static void weigh(struct source_stats *stats, enum measure measure, size_t promised, double *values)
{
	double usual;

	for (size_t i = 0; i < stats->count; i++)
		values[i] = demand_per_s(&stats->clients[i]->demands[measure]);
	qsort(values, stats->count, sizeof(*values), compare_values);
	usual = values[promised - 1];
	for (size_t i = 0; i < stats->count; i++) {
		struct client *client = stats->clients[i];
		const struct demand *demand = &client->demands[measure];

		if (demand->total)
			client->weight = fmax(client->weight, demand_per_s(demand) / usual);
	}
}

/* The lowest rate that suits all of @spared. False if they give nothing to go by. */
static bool fit(struct client *const *spared, size_t count, struct advice *advice)
{
	for (int rung = 0; rung < RUNGS; rung++) {
		__u64 burst = 0;

		for (size_t i = 0; i < count; i++)
			burst = MAX(burst,
				    demand_burst(&spared[i]->demands[advice->measure], rung));
		if (!burst)
			return false;
		advice->rung = rung;
		/* An even client needs a burst of 1, which the slightest jitter would exceed. */
		advice->burst = MAX(burst, (__u64)rung_per_s(rung));
		if ((double)burst <= BURST_SECONDS * rung_per_s(rung))
			break;
	}
	return true;
}

__u64 suggest_figure(const struct advice *advice, const struct client *client, enum figure figure)
{
	const struct demand *demand = &client->demands[advice->measure];

	if (figure == FIGURE_BURST)
		return demand_burst(demand, advice->rung);
	return figure == FIGURE_TOTAL ? demand->total : demand->busiest_second;
}

static void find_percentiles(const struct source_stats *stats, struct advice *advice,
			     double *values)
{
	for (int figure = 0; figure < FIGURES; figure++) {
		for (size_t i = 0; i < stats->count; i++)
			values[i] = (double)suggest_figure(advice, stats->clients[i], figure);
		qsort(values, stats->count, sizeof(*values), compare_values);
		for (int i = 0; i < PERCENTILES; i++)
			advice->percentiles[figure][i] =
				(__u64)values[share_of(stats->count, percentile_ppm[i]) - 1];
	}
}

static size_t mark_outliers(struct source_stats *stats, const struct advice *advice)
{
	size_t marked = 0;

	for (size_t i = 0; i < stats->count; i++) {
		struct client *client = stats->clients[i];

		if (!client->outlier &&
		    suggest_figure(advice, client, FIGURE_BURST) > advice->burst) {
			client->outlier = true;
			marked++;
		}
	}
	return marked;
}

static void add_limit(struct policy *policy, const struct source_stats *stats,
		      const struct advice *advice)
{
	struct limit *limit = &policy->limits[policy->limit_count++];

	limit_init(limit);
	limit->count = source_stats_count(stats, advice->measure);
	snprintf(limit->name, sizeof(limit->name), "%s", count_names[limit->count]);
	if (stats->of_requests)
		limit->at = AT_GATE;
	else
		limit->classes->match.ports = stats->ports;
	limit->classes->rate = rung_rate(advice->rung);
	limit->classes->burst = advice->burst;
	limit->classes->has_burst = true;
}

static struct policy *first_policy(const struct source_stats *stats)
{
	static const char gate[] = "gate: { listen: 127.0.0.1:8430 }";
	struct policy *policy = NULL;

	if (!stats->of_requests)
		return policy_new();
	policy_parse(gate, strlen(gate), "", NULL, &policy, &(struct error){});
	return must(policy);
}

struct suggestion suggest_policy(struct source_stats *stats, __u32 spare_ppm)
{
	double *values = must(calloc(stats->count, sizeof(*values)));
	size_t promised = share_of(stats->count, spare_ppm);
	struct suggestion suggestion = { .promised = promised, .policy = first_policy(stats) };

	for (int measure = 0; measure < MEASURES; measure++)
		weigh(stats, measure, promised, values);
	sort_clients(stats);
	for (int measure = 0; measure < MEASURES; measure++) {
		struct advice advice = { .measure = measure };

		if (!fit(stats->clients + stats->count - promised, promised, &advice))
			continue;
		/* Lines were spread over their seconds, and could have been at the nearer ends. */
		advice.burst += stats->coarse ? (__u64)ceil(2 * rung_per_s(advice.rung)) : 0;
		find_percentiles(stats, &advice, values);
		suggestion.outliers += mark_outliers(stats, &advice);
		suggestion.advice[suggestion.advice_count++] = advice;
		add_limit(suggestion.policy, stats, &advice);
	}
	sort_clients(stats);
	free(values);
	return suggestion;
}
