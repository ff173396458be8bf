#include "service/attacks/window.h"

#include <math.h>
#include <netinet/in.h>
#include <string.h>

#include "base/util.h"
#include "flood/attacks.h"
#include "flood/describe.h"
#include "flood/traffic.h"
#include "kernel/flood/live_limits.h"
#include "kernel/flood/samples.h"
#include "service/attacks/responses.h"
#include "service/attacks/senders.h"

/* A long deny list meets scanners all day, at up to this rate. */
#define USUAL_LISTED_PER_S 2000
/* More than a gigabit of full frames. One sender at this rate is no mere client. */
#define LONE_FLOOD_PER_S 100000

/*
 * The samples fall short of the counters by chance, or if the ring was overrun. A greater gap is
 * frames that are not IP, and those must not be charged to whichever address was sampled.
 */
#define MOST_SCALE_PER_S 2

static bool reaches(const struct packet_window *window, double packets, double per_s)
{
	return packets * NS_PER_S >= per_s * (double)window->span_ns;
}

static bool is_floods_worth(const struct packet_window *window, __u64 packets)
{
	return reaches(window, (double)packets, LEAST_FLOOD_PER_S);
}

static __u64 listed(const struct totals *news)
{
	return news->reasons[REASON_denied].packets + news->reasons[REASON_banned].packets;
}

void window_reset(struct packet_window *window, const struct generation *gen, __u64 now_ns)
{
	struct error ignored; /* the next reading fails too, and says why */

	counters_read(gen, &window->before, &ignored);
	window->next_cursor = samples_end(gen);
	window->end_ns = now_ns;
}

static bool is_cap(const struct limit *limit)
{
	return limit->at == AT_DRIVER && limit->per != PER_SOURCE && limit->per != PER_FLOW;
}

int window_advance(struct packet_window *window, const struct generation *gen, __u64 now_ns,
		   struct error *err)
{
	const struct totals *news = &window->news;
	int ret = totals_advance(gen, &window->before, &window->news, err);

	if (ret)
		return ret;
	window->cursor = window->next_cursor;
	window->next_cursor = samples_end(gen);
	window->span_ns = now_ns - window->end_ns;
	window->end_ns = now_ns;
	window->lists_are_hit = reaches(window, (double)listed(news), USUAL_LISTED_PER_S);
	window->has_spent_cap = false;
	for (int i = 0; i < gen->policy->limit_count; i++)
		window->has_spent_cap |= is_cap(&gen->policy->limits[i]) &&
					 is_floods_worth(window, news->limits[i].refused.packets);
	window->live_at_work = 0;
	for (int i = 0; i < MAX_LIVE_LIMITS; i++)
		if (news->live_limits[i].packets && live_limit_read_any(gen, i, &window->live[i]))
			window->live_at_work |= 1U << i;
	return 0;
}

bool window_may_hold_flood(const struct packet_window *window)
{
	const struct totals *news = &window->news;
	__u64 limited = 0;

	for (int i = 0; i < MAX_LIVE_LIMITS; i++)
		limited += news->live_limits[i].packets;
	return window->lists_are_hit || is_floods_worth(window, limited) ||
	       is_floods_worth(window,
			       news->refused.packets - MIN(news->refused.packets, listed(news)));
}

static struct prefix destination_of(const struct pkt_sample *sample)
{
	__u64 field = sample->fields[PKT_DESTINATION];
	struct prefix prefix = field_prefix(field, field);

	if (!prefix.ipv6)
		return prefix;
	return prefix_of((struct address){ field, sample->fields[PKT_HOST] }, true, 128);
}

static int live_limit_of(const struct packet_window *window, const struct pkt_sample *sample)
{
	for (int i = 0; i < MAX_LIVE_LIMITS; i++)
		if (window->live_at_work & 1U << i && limit_fits(&window->live[i], sample))
			return i;
	return NO_LIVE_LIMIT;
}

static bool is_hostile(const struct packet_window *window, const struct weighed_sample *it)
{
	const struct pkt_sample *sample = &it->sample;

	if (it->limit != NO_LIVE_LIMIT)
		return true;
	if (sample->reason == REASON_denied || sample->reason == REASON_banned)
		return window->lists_are_hit;
	/* TCP finds the rate of a limit on bytes by losing packets to it. */
	if (sample->fields[PKT_PROTOCOL] == IPPROTO_TCP && sample->flags & PKT_F_ESTABLISHED &&
	    !(sample->flags & PKT_F_REQUEST))
		return false;
	return reason_refuses(sample->reason);
}

static int by_destination(const void *left, const void *right)
{
	const struct weighed_sample *a = left, *b = right;

	return host_compare(&a->destination, &b->destination);
}

void window_read_samples(struct packet_window *window, const struct generation *gen)
{
	const double counted[2] = { (double)window->news.passed.packets,
				    (double)window->news.refused.packets };
	struct sample_run run = { window->room };
	double most_scale = MOST_SCALE_PER_S * (double)window->span_ns / NS_PER_S;
	double sampled[2] = {}; /* passed, and refused */

	while (run.count < SAMPLE_RING && window->cursor < window->next_cursor &&
	       samples_next(gen, &window->cursor, &run.items[run.count].sample))
		run.count += !!run.items[run.count].sample.weight;
	for_each_sample(it, run) sampled[reason_refuses(it->sample.reason)] +=
		(double)it->sample.weight;

	memset(window->by_limit, 0, sizeof(window->by_limit));
	window->hostile = 0;
	for_each_sample(it, run)
	{
		bool refused = reason_refuses(it->sample.reason);

		it->packets = (double)it->sample.weight *
			      fmin(counted[refused] / sampled[refused], most_scale);
		it->destination = destination_of(&it->sample);
		it->limit = live_limit_of(window, &it->sample);
		it->is_hostile = is_hostile(window, it);
		if (!it->is_hostile)
			continue;
		window->by_limit[it->limit] += it->packets;
		window->hostile += it->packets;
	}
	qsort(run.items, run.count, sizeof(*run.items), by_destination);
	window->samples = run;
}

bool window_is_flood(const struct packet_window *window, struct sample_run run)
{
	struct sender_buckets senders = {};
	double hostile = 0, limited = 0;

	for_each_sample(it, run)
	{
		if (!it->is_hostile)
			continue;
		hostile += it->packets;
		limited += it->limit == NO_LIVE_LIMIT ? 0 : it->packets;
		senders_add(&senders, it->sample.fields[PKT_SOURCE], (__u32)(it->packets + 0.5));
	}
	if (!reaches(window, hostile, LEAST_FLOOD_PER_S))
		return false;
	return window->has_spent_cap || reaches(window, limited, LEAST_FLOOD_PER_S) ||
	       reaches(window, hostile, LONE_FLOOD_PER_S) ||
	       is_floods_worth(window, senders_beyond_heaviest(senders));
}
