#include "service/attacks/victims.h"

#include <math.h>
#include <string.h>

#include "base/util.h"
#include "service/attacks/responses.h"

/* An address with less of a flood is only one of many that it is spread over. */
#define VICTIM_PART 0.3
/* A spread attack's prefix may leave out this part at each end, which is chance. */
#define OUTLYING_PART 0.025

struct division {
	struct attack_tracker *tracker;
	const struct packet_window *window;
	const struct generation *gen;
	__u64 wall_ns;
	bool is_sighted[MAX_TRACKED];
};

/* The samples from @first on that have its destination. */
static struct sample_run run_at(struct sample_run all, struct weighed_sample *first)
{
	struct sample_run run = { first, 1 };

	while (first + run.count < all.items + all.count &&
	       !host_compare(&first[run.count].destination, &first->destination))
		run.count++;
	return run;
}

static double hostile_in(struct sample_run run)
{
	double packets = 0;

	for_each_sample(it, run) packets += it->is_hostile ? it->packets : 0;
	return packets;
}

static bool is_of_packets(const struct tracked_attack *attack)
{
	return tracked_is_live(attack) && attack->record.kind == ATTACK_OF_PACKETS;
}

/* With no @host, the spread attack. */
static struct tracked_attack *find(struct attack_tracker *tracker, const struct prefix *host)
{
	for_each_tracked(it,
			 tracker) if (is_of_packets(it) && it->record.is_spread == !host &&
				      (!host || !host_compare(&it->record.victim, host))) return it;
	return NULL;
}

static int count_victims(struct attack_tracker *tracker)
{
	int count = 0;

	for_each_tracked(it, tracker) count += is_of_packets(it) && !it->record.is_spread;
	return count;
}

static struct sighting sighting_of(const struct packet_window *window, bool is_flooded)
{
	return (struct sighting){ window->end_ns, window->span_ns, is_flooded };
}

static void note_responses(const struct division *division, struct attack_record *record,
			   struct sample_run run)
{
	const struct packet_window *window = division->window;
	double by_limit[NO_LIVE_LIMIT + 1] = {}, hostile = hostile_in(run);

	if (!hostile)
		return;
	for_each_sample(it, run) by_limit[it->limit] += it->packets;
	for (int i = 0; i < MAX_LIVE_LIMITS; i++)
		if (by_limit[i])
			responses_add_live(record, division->gen, i, &window->live[i],
					   llround((double)window->news.live_limits[i].packets *
						   by_limit[i] / window->by_limit[i]));
	responses_add_written(record, division->gen, &window->news, AT_DRIVER,
			      hostile / window->hostile);
	if (window->lists_are_hit)
		responses_add_listed(record, &window->news, hostile / window->hostile);
}

static void sight(struct division *division, struct tracked_attack *attack, struct sample_run run,
		  bool is_flooded)
{
	double passed = 0, refused = 0, flood = 0, bytes = 0;
	double flood_passed = 0, established = 0, handshakes = 0;
	struct sighting sighting = sighting_of(division->window, is_flooded);
	struct attack_impact *impact = &attack->record.impact;

	vectors_update(attack, run, &sighting);
	for_each_sample(it, run)
	{
		flood += it->is_flood * it->packets;
		bytes += it->is_flood * it->packets * it->sample.length;
		if (reason_refuses(it->sample.reason)) {
			refused += it->packets;
			continue;
		}
		passed += it->packets;
		flood_passed += it->is_flood * it->packets;
		established += it->sample.flags & PKT_F_ESTABLISHED ? it->packets : 0;
		handshakes += it->sample.flags & PKT_F_COMPLETES ? it->packets : 0;
	}
	sighting.passed = llround(passed);
	sighting.refused = llround(refused);
	sighting.offered = sighting.passed + sighting.refused;
	sighting.flood = llround(flood);
	sighting.flood_bytes = llround(bytes);
	division->is_sighted[attack - division->tracker->attacks] = true;
	if (!tracked_add(attack, &sighting))
		return;
	impact->flood_passed += llround(flood_passed);
	impact->established += llround(established);
	impact->handshakes += llround(handshakes);
	note_responses(division, &attack->record, run);
}

static struct tracked_attack *suspect(const struct division *division)
{
	struct sighting first = sighting_of(division->window, true);

	return tracker_suspect(division->tracker, ATTACK_OF_PACKETS, &first, division->wall_ns);
}

/* Each of these passes takes the runs that it can place out of @all, and keeps the rest's order. */

static void keep(struct sample_run *rest, struct sample_run run)
{
	memmove(rest->items + rest->count, run.items, run.count * sizeof(*run.items));
	rest->count += run.count;
}

static struct sample_run sight_known_victims(struct division *division, struct sample_run all)
{
	struct sample_run rest = { all.items }, run;

	for (size_t i = 0; i < all.count; i += run.count) {
		struct tracked_attack *attack = find(division->tracker, &all.items[i].destination);

		run = run_at(all, &all.items[i]);
		if (attack)
			sight(division, attack, run, window_is_flood(division->window, run));
		else
			keep(&rest, run);
	}
	return rest;
}

static struct sample_run sight_new_victims(struct division *division, struct sample_run all)
{
	struct sample_run rest = { all.items }, run;
	double least = VICTIM_PART * hostile_in(all);

	for (size_t i = 0; i < all.count; i += run.count) {
		struct tracked_attack *attack;

		run = run_at(all, &all.items[i]);
		if (hostile_in(run) < least || !window_is_flood(division->window, run) ||
		    count_victims(division->tracker) >= MAX_VICTIMS) {
			keep(&rest, run);
			continue;
		}
		attack = suspect(division);
		attack->record.victim = run.items->destination;
		sight(division, attack, run, true);
	}
	return rest;
}

static const struct prefix *percentile(struct sample_run run, double part)
{
	double left = part * hostile_in(run);

	for_each_sample(it, run)
	{
		left -= it->is_hostile ? it->packets : 0;
		if (left <= 0)
			return &it->destination;
	}
	return &run.items[run.count - 1].destination;
}

/* The longest prefix that holds both; of length 0 if they differ in family. */
static struct prefix covering(struct prefix prefix, const struct prefix *other)
{
	while (prefix.length && !prefix_contains(&prefix, other))
		prefix = prefix_of(prefix.address, prefix.ipv6, prefix.length - 1);
	return prefix;
}

static void sight_spread(struct division *division, struct sample_run all)
{
	struct tracked_attack *attack = find(division->tracker, NULL);
	bool is_flooded = window_is_flood(division->window, all);
	struct sample_run run = { all.items };
	struct prefix *victim;

	if (!attack && !is_flooded)
		return;
	if (!attack) {
		attack = suspect(division);
		attack->record.is_spread = true;
		attack->record.victim = *percentile(all, OUTLYING_PART);
	}
	victim = &attack->record.victim;
	if (is_flooded) {
		*victim = covering(*victim, percentile(all, OUTLYING_PART));
		*victim = covering(*victim, percentile(all, 1 - OUTLYING_PART));
	}
	for_each_sample(it, all) if (it->is_hostile || !victim->length ||
				     prefix_contains(victim, &it->destination))
		run.items[run.count++] = *it;
	sight(division, attack, run, is_flooded);
}

void victims_sight(struct attack_tracker *tracker, const struct packet_window *window,
		   const struct generation *gen, __u64 wall_ns)
{
	struct division division = { tracker, window, gen, wall_ns };
	struct sample_run rest = sight_known_victims(&division, window->samples);

	sight_spread(&division, sight_new_victims(&division, rest));
	for_each_tracked(it, tracker) if (is_of_packets(it) &&
					  !division.is_sighted[it - tracker->attacks])
		sight(&division, it, (struct sample_run){ rest.items }, false);
}

void victims_locate_site(struct attack_record *record, const struct packet_window *window,
			 const struct ports *ports)
{
	struct sighting second = sighting_of(window, true);
	struct sample_run all = window->samples, run;

	for (size_t i = 0; i < all.count; i += run.count) {
		double bits = 0;

		run = run_at(all, &all.items[i]);
		for_each_sample(it, run)
		{
			__u64 port = it->sample.fields[PKT_PORT];

			if (port != ABSENT && ports_contain(ports, port))
				bits += 8 * it->packets * it->sample.length;
		}
		if (sighting_per_s(&second, bits) <= record->peak_bits_per_s)
			continue;
		record->peak_bits_per_s = sighting_per_s(&second, bits);
		record->victim = run.items->destination;
	}
}
