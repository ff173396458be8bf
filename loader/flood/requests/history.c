/*
 * Time is cut into periods, each with its own samples, so that a flood cannot crowd out the calm
 * before it. When there are too many, neighbours are merged. A flood that is brief beside such a
 * period would be lost in it, so the busiest half minute is also kept.
 */
#include "flood/requests/history.h"

#include <math.h>

#include "base/util.h"

#define MAX_PERIODS 64
#define PERIOD_SAMPLES 256
#define PEAK_S 30
/* Any log has some half minute with a few times its mean load. */
#define PEAK_RATIO 4
/* The calm level is the load that so many of the periods stay under. */
#define CALM_QUANTILE 0.15
#define BUSY_RATIO 1.5
#define RAISED_RATIO 3
/* Of the calm before a flood, the last part may hold its slow start. */
#define TRUSTED_PART 0.8
#define LEAST_CALM_PERIODS 3
/* Requests that fail take no time, so a flooded period may look calm but for them. */
#define FAILING_PART 0.25

struct log_period {
	__u64 index; /* its start, over the width */
	double requests, failures, ms;
	struct request_traffic traffic;
};

struct request_history {
	struct log_period periods[MAX_PERIODS + 1]; /* in order of time */
	size_t count, latest;
	__u64 width_s;
	struct log_period running, peak; /* of PEAK_S */
	double first_s, last_s;
	double requests, ms;
	__u32 seeds;
};

static struct request_traffic new_traffic(struct request_history *history, size_t keep)
{
	/* The golden ratio spreads them. A log gives the same answer each time. */
	return request_traffic_new(keep, history->seeds += 0x9e3779b9);
}

struct request_history *request_history_new(void)
{
	struct request_history *history = must(calloc(1, sizeof(*history)));

	history->width_s = 1;
	history->first_s = INFINITY;
	history->running.traffic = new_traffic(history, PERIOD_SAMPLES);
	history->peak.traffic = new_traffic(history, PERIOD_SAMPLES);
	return history;
}

void request_history_free(struct request_history *history)
{
	if (!history)
		return;
	for (size_t i = 0; i < history->count; i++)
		free(history->periods[i].traffic.items);
	free(history->running.traffic.items);
	free(history->peak.traffic.items);
	free(history);
}

static void widen(struct request_history *history)
{
	struct log_period *periods = history->periods;
	size_t kept = 0;

	history->width_s *= 2;
	for (size_t i = 0; i < history->count; i++) {
		periods[i].index /= 2;
		if (!kept || periods[kept - 1].index != periods[i].index) {
			periods[kept++] = periods[i];
			continue;
		}
		periods[kept - 1].requests += periods[i].requests;
		periods[kept - 1].failures += periods[i].failures;
		periods[kept - 1].ms += periods[i].ms;
		request_traffic_merge(&periods[kept - 1].traffic, &periods[i].traffic);
		free(periods[i].traffic.items);
	}
	history->count = kept;
}

static struct log_period *period_at(struct request_history *history, double at_s)
{
	__u64 index = (__u64)at_s / history->width_s;
	struct log_period *periods = history->periods;
	size_t place = history->latest;

	if (place < history->count && periods[place].index == index)
		return &periods[place];
	for (place = 0; place < history->count && periods[place].index < index;)
		place++;
	if (place == history->count || periods[place].index != index) {
		memmove(&periods[place + 1], &periods[place],
			(history->count++ - place) * sizeof(*periods));
		periods[place] =
			(struct log_period){ index,
					     .traffic = new_traffic(history, PERIOD_SAMPLES) };
	}
	history->latest = place;
	return &periods[place];
}

static void period_add(struct log_period *period, const struct seen_request *seen, double ms)
{
	period->requests++;
	period->failures += seen->has_failed;
	period->ms += ms;
	request_traffic_offer(&period->traffic, seen);
}

/* A flood shows in the number of requests, or in their time, so a load is the mean of both parts.
 */
static double load_of(const struct log_period *period, double requests, double ms)
{
	double by_count = period->requests / requests;

	return ms > 0 ? (by_count + period->ms / ms) / 2 : by_count;
}

static void end_running(struct request_history *history)
{
	struct log_period ended = history->running;

	if (load_of(&ended, history->requests, history->ms) >
	    load_of(&history->peak, history->requests, history->ms)) {
		history->running = history->peak;
		history->peak = ended;
	}
	history->running.requests = history->running.ms = 0;
	request_traffic_clear(&history->running.traffic);
}

void request_history_add(struct request_history *history, const struct access *access)
{
	struct seen_request seen = seen_in_log(access);
	double ms = counted_ms(seen.ms, access->text.path);
	__u64 index = (__u64)seen.at_s / PEAK_S;

	history->first_s = fmin(history->first_s, floor(seen.at_s));
	history->last_s = fmax(history->last_s, floor(seen.at_s) + 1);
	history->requests++;
	history->ms += ms;
	period_add(period_at(history, seen.at_s), &seen, ms);
	while (history->count > MAX_PERIODS)
		widen(history);
	/* A slow request is logged a little late. */
	if (index > history->running.index || index + 1 < history->running.index) {
		end_running(history);
		history->running.index = index;
	}
	period_add(&history->running, &seen, ms);
}

static double duration_of(const struct request_history *history, const struct log_period *period)
{
	double start_s = (double)(period->index * history->width_s);

	return fmin(start_s + (double)history->width_s, history->last_s) -
	       fmax(start_s, history->first_s);
}

/* The periods that have a bit in @chosen, as one. */
static struct request_traffic gather(struct request_history *history, __u64 chosen, size_t keep)
{
	struct request_traffic traffic = new_traffic(history, keep);

	for (size_t i = 0; i < history->count; i++) {
		struct log_period *period = &history->periods[i];

		period->traffic.duration_s = duration_of(history, period);
		if (chosen >> i & 1)
			request_traffic_merge(&traffic, &period->traffic);
	}
	return traffic;
}

static int ascending(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

static struct log_period calm_level(const struct request_history *history)
{
	size_t place = (size_t)(CALM_QUANTILE * (double)history->count);
	double requests[MAX_PERIODS], ms[MAX_PERIODS];

	for (size_t i = 0; i < history->count; i++) {
		requests[i] =
			history->periods[i].requests / duration_of(history, &history->periods[i]);
		ms[i] = history->periods[i].ms / duration_of(history, &history->periods[i]);
	}
	qsort(requests, history->count, sizeof(*requests), ascending);
	qsort(ms, history->count, sizeof(*ms), ascending);
	return (struct log_period){ .requests = requests[place], .ms = ms[place] };
}

/* A bit for each period that is nearer to the peak than to the calm. */
static __u64 busy_periods(const struct request_history *history, struct log_period calm)
{
	double loads[MAX_PERIODS], peak = 0, threshold;
	__u64 busy = 0, raised = 0;

	for (size_t i = 0; i < history->count; i++) {
		const struct log_period *period = &history->periods[i];

		/* The first and the last may be too short to go by. */
		loads[i] = load_of(period, calm.requests, calm.ms) /
			   fmax(duration_of(history, period), (double)history->width_s / 2);
		peak = fmax(peak, loads[i]);
	}
	threshold = fmax(BUSY_RATIO, sqrt(peak));
	for (size_t i = 0; i < history->count; i++)
		if (loads[i] > threshold)
			busy |= 1ULL << i;
	/* Beside a flood that lasts, one busy period among calm ones is chance. */
	if (busy & busy << 1 & busy >> 1)
		busy &= busy << 1 | busy >> 1;
	/* A queue takes time to grow, so a flood's first periods are less busy than its last. */
	for (size_t i = 0; i < history->count; i++)
		if (loads[i] > fmax(RAISED_RATIO, sqrt(threshold)))
			raised |= 1ULL << i;
	for (size_t i = 0; i < history->count; i++)
		busy |= (busy << 1 | busy >> 1) & raised;
	return busy;
}

/* A flood may begin or end within the neighbours of the busy ones. */
static __u64 calm_periods(const struct request_history *history, __u64 busy)
{
	__u64 all = ~0ULL >> (MAX_PERIODS - history->count);
	__u64 calm = all & ~(busy | busy << 1 | busy >> 1), before;

	for (size_t i = 0; i < history->count; i++)
		if (history->periods[i].failures > FAILING_PART * history->periods[i].requests)
			calm &= ~(1ULL << i);
	if (!busy || __builtin_popcountll(calm) < LEAST_CALM_PERIODS)
		return 0;
	before = calm & ((1ULL << (int)(TRUSTED_PART * __builtin_ctzll(busy))) - 1);
	if (__builtin_popcountll(before) >= LEAST_CALM_PERIODS &&
	    __builtin_popcountll(before) >= __builtin_popcountll(calm) / 3)
		return before;
	return calm;
}

static void examine_peak(struct request_history *history, struct request_finding *finding)
{
	double mean = PEAK_S / (history->last_s - history->first_s);
	struct request_finding *brief;
	struct request_traffic usual;
	size_t place;

	end_running(history);
	if (history->width_s < PEAK_S ||
	    load_of(&history->peak, history->requests, history->ms) < PEAK_RATIO * mean)
		return;
	place = period_at(history, history->peak.traffic.items->at_s) - history->periods;
	usual = gather(history, calm_periods(history, 1ULL << place), USUAL_SAMPLES);
	history->peak.traffic.duration_s = PEAK_S;
	brief = must(malloc(sizeof(*brief)));
	request_floods_find(&history->peak.traffic, &usual, false, brief);
	if (brief->count)
		*finding = *brief;
	free(brief);
	free(usual.items);
}

void request_history_examine(struct request_history *history, struct request_history *calm,
			     struct request_finding *finding)
{
	struct request_traffic now, usual;
	__u64 busy;

	*finding = (struct request_finding){};
	if (!history->count)
		return;
	busy = busy_periods(history, calm_level(calm && calm->count ? calm : history));
	if (calm)
		usual = gather(calm, ~0ULL, USUAL_SAMPLES);
	else
		usual = gather(history, calm_periods(history, busy), USUAL_SAMPLES);
	now = gather(history, busy && usual.count ? busy : ~0ULL, SUSPECT_SAMPLES);
	request_floods_find(&now, &usual, false, finding);
	free(now.items);
	free(usual.items);
	if (!finding->count)
		examine_peak(history, finding);
}
