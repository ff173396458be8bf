#include "flood/attacks.h"

#include <math.h>
#include <netinet/in.h>

#include "base/util.h"
#include "flood/describe.h"
#include "flood/search.h"
#include "flood/traffic.h"

#define LEAST_BASELINE_NS NS_PER_S
#define LEAST_SAMPLES 20
#define MAX_ROUNDS 12
/* A flood is so many times the usual rate of its kind. A tenfold crowd stays well short. */
#define FLOOD_RATIO 30
/* Any search finds a gap in a baseline that so many of its samples might have been in. */
#define UNSEEN_SAMPLES 10
/* Refusing 1% of the honest traffic is as bad as passing 30% of the flood. */
#define HONEST_WORTH 30
#define DNS_PORT 53
#define MAX_LIMIT_PER_S 10000

struct inquiry {
	const struct traffic *now, *baseline;
	bool live;
	struct search search;
	struct point all;
	double unseen_per_s;
};

static void add_points(struct search *search, const struct traffic *traffic,
		       const struct reservoir *part, struct point kind, __u32 unwanted)
{
	for (const struct pkt_sample *it = part->items; it < part->items + part->count; it++) {
		double per_s = (double)it->weight * NS_PER_S / (double)traffic->duration_ns;

		if (!(it->flags & unwanted))
			search->points[search->count++] =
				(struct point){ it, kind.suspect * per_s, kind.usual * per_s,
						kind.flow * per_s };
	}
}

static bool is_only(const struct clause *clause, __u64 value)
{
	return clause->count == 1 && clause->spans->first == value && clause->spans->last == value;
}

static bool is_fixed(const struct clause *clause)
{
	return is_only(clause, clause->spans->first);
}

static bool is_of_syns(const struct signature *signature)
{
	const struct clause *flags = &signature->clauses[PKT_TCP_FLAGS];

	return flags->count && flags->mask & TCP_F_ACK &&
	       (flags->spans->first & (TCP_F_SYN | TCP_F_ACK)) == TCP_F_SYN;
}

static bool is_at_udp_service(const struct signature *signature)
{
	const struct clause *ports = &signature->clauses[PKT_PORT];

	return is_only(&signature->clauses[PKT_PROTOCOL], IPPROTO_UDP) && ports->count &&
	       ports->spans->first == ports->spans->last;
}

static bool is_verifiable(const struct signature *signature)
{
	return is_of_syns(signature) ||
	       (is_at_udp_service(signature) && is_only(&signature->clauses[PKT_PORT], DNS_PORT));
}

/* The rate of all the strays to the signature's ports. */
static double service_rate(const struct traffic *traffic, const struct signature *signature)
{
	struct signature service = {};

	service.clauses[PKT_PROTOCOL] = signature->clauses[PKT_PROTOCOL];
	service.clauses[PKT_PORT] = signature->clauses[PKT_PORT];
	return traffic_rate(traffic, &traffic->strays, &service);
}

/*
 * Fits with ever more caution, until no honest packet fits or too little of the excess does. What
 * can be verified is better covered whole than in pieces. Returns the part that is left.
 */
static double narrow(struct inquiry *inquiry)
{
	struct search *search = &inquiry->search;
	struct point sum = search_sum(search);
	double excess = sum.suspect - sum.usual, caution = 1;
	double most = HONEST_WORTH * fmax(1, excess / (inquiry->all.usual + inquiry->all.flow));
	double least = inquiry->live && is_verifiable(&search->signature) ? 0.9 : 0.2;

	while (sum.usual + sum.flow > 0 && excess > 0 && caution < most) {
		struct signature before = search->signature;

		caution = fmin(4 * caution, most);
		search_fit(search, caution);
		if (search_sum(search).suspect < least * excess) {
			search_set(search, &before);
			break;
		}
		sum = search_sum(search);
	}
	return sum.suspect / excess;
}

static int by_time(const void *left, const void *right)
{
	return (*(const __u64 *)left > *(const __u64 *)right) -
	       (*(const __u64 *)left < *(const __u64 *)right);
}

/* A flood may take up a small part of a capture. Sets its rates for that part. */
static void measure(const struct inquiry *inquiry, struct attack *attack)
{
	const struct search *search = &inquiry->search;
	double packets = 0, bytes = 0, whole_s = (double)inquiry->now->duration_ns / NS_PER_S;
	__u64 times[RESERVOIR_SAMPLES];
	size_t count = 0;
	double seconds;

	for (const struct point *it = search->points; it < search->points + search->count; it++) {
		if (it->misses || !it->suspect)
			continue;
		times[count++] = it->sample->at_ns;
		packets += (double)it->sample->weight;
		bytes += (double)it->sample->weight * it->sample->length;
	}
	qsort(times, count, sizeof(*times), by_time);
	seconds = count ? (double)(times[count - 1 - count / 20] - times[count / 20]) / 0.9e9 : 0;
	seconds = fmin(fmax(seconds, 1), whole_s);
	attack->limit.flood_per_s = llround(packets / seconds);
	attack->bits_per_s = 8 * bytes / seconds;
}

/* A service's real clients differ among themselves, and a crowd of them is like its usual ones. */
static bool is_crowd(const struct inquiry *inquiry, struct point sum, double kept)
{
	const struct signature *signature = &inquiry->search.signature;
	const struct clause *clauses = signature->clauses;
	const struct traffic *now = inquiry->now;
	double usual;

	if (is_of_syns(signature))
		return 2e9 * (double)now->unfinished < sum.suspect * (double)now->duration_ns;
	if (!is_at_udp_service(signature) || is_only(&clauses[PKT_FRAGMENT], true))
		return sum.flow > sum.suspect;
	if (inquiry->search.blind)
		return !is_fixed(&clauses[PKT_TTL]) && !is_fixed(&clauses[PKT_LENGTH]) &&
		       !is_fixed(&clauses[PKT_SOURCE_PORT]) && !is_fixed(&clauses[PKT_SOURCE]);
	usual = service_rate(inquiry->baseline, signature);
	return usual && 3 * (sum.usual + (kept < 0.8) * inquiry->unseen_per_s) >
				usual * sum.suspect / service_rate(now, signature);
}

/* Returns whether what the search has found is a flood. */
static bool judge(const struct inquiry *inquiry, double kept, struct attack *attack)
{
	const struct signature *signature = &inquiry->search.signature;
	struct point sum = search_sum(&inquiry->search), all = inquiry->all;
	double per_s, honest = all.usual + all.flow;

	*attack = (struct attack){ .limit.signature = *signature, .usual_per_s = sum.usual };
	measure(inquiry, attack);
	per_s = (double)attack->limit.flood_per_s;
	if (sum.misses < LEAST_SAMPLES || per_s < fmax(LEAST_FLOOD_PER_S, all.usual / 10) ||
	    per_s < FLOOD_RATIO * (sum.usual + inquiry->unseen_per_s) ||
	    is_crowd(inquiry, sum, kept))
		return false;
	attack->spares_flows = !is_of_syns(signature) && (inquiry->live || sum.flow > honest / 100);
	attack->limit.verifies = is_verifiable(signature);
	attack->limit.per_s = (__u32)fmax(fmin(per_s / 100, MAX_LIMIT_PER_S), 2 * sum.usual);
	attack->flood_share = fmin(1, (sum.suspect - sum.usual) / fabs(all.suspect - all.usual));
	honest = fmax(honest, all.usual + traffic_rate(inquiry->now, &inquiry->now->flows, NULL));
	attack->rest_share = honest ? (sum.usual + !attack->spares_flows * sum.flow) / honest : 0;
	attack->is_blunt = is_at_udp_service(signature) && !attack->limit.verifies &&
			   (inquiry->search.blind ||
			    20 * sum.usual > service_rate(inquiry->baseline, signature));
	signature_describe(signature, attack->limit.text, sizeof(attack->limit.text));
	return true;
}

static int by_rate(const void *left, const void *right)
{
	__u64 a = ((const struct attack *)left)->limit.flood_per_s;
	__u64 b = ((const struct attack *)right)->limit.flood_per_s;

	return (a < b) - (a > b);
}

/* Each round takes the largest excess that is left, and sets its packets aside. */
static double find_floods(struct inquiry *inquiry, struct finding *finding)
{
	struct search *search = &inquiry->search;
	double flooding = 0;

	for (int round = 0; round < MAX_ROUNDS && finding->count < MAX_ATTACKS; round++) {
		double kept;

		search_seed(search);
		search_fit(search, 1);
		if (search_sum(search).misses < LEAST_SAMPLES / 2)
			break;
		kept = narrow(inquiry);
		if (judge(inquiry, kept, &finding->attacks[finding->count])) {
			finding->count++;
			flooding += search_sum(search).suspect;
		}
		for (struct point *it = search->points; it < search->points + search->count; it++)
			it->suspect *= !!it->misses;
	}
	qsort(finding->attacks, finding->count, sizeof(*finding->attacks), by_rate);
	return flooding;
}

/* What most of the rest shares, be it in conversations or not. */
static void describe_surge(struct inquiry *inquiry, struct finding *finding)
{
	const struct traffic *now = inquiry->now;
	struct search *search = &inquiry->search;
	struct signature target = {};

	search->count = 0;
	add_points(search, now, &now->flows, (struct point){ .suspect = 1 }, 0);
	add_points(search, now, &now->strays, (struct point){ .suspect = 1 }, 0);
	for (struct point *it = search->points; it < search->points + search->count; it++)
		for (int i = 0; i < finding->count; i++)
			it->suspect *=
				!signature_fits(&finding->attacks[i].limit.signature, it->sample);
	search_seed(search);
	search->blind = true;
	search_fit(search, 1);
	for (int i = 0; i < PKT_FIELDS; i++)
		if (i == PKT_PROTOCOL || i == PKT_DESTINATION || i == PKT_PORT || i == PKT_SOURCE)
			target.clauses[i] = search->signature.clauses[i];
	signature_describe(&target, finding->surge_text, sizeof(finding->surge_text));
}

static double whole_rate(const struct traffic *traffic)
{
	return traffic_rate(traffic, &traffic->strays, NULL) +
	       traffic_rate(traffic, &traffic->flows, NULL);
}

void attacks_find(const struct traffic *now, const struct traffic *baseline, bool live,
		  struct finding *finding)
{
	struct inquiry inquiry = { now, baseline, live };
	struct search *search = &inquiry.search;
	double flooding;

	*finding = (struct finding){ whole_rate(now), whole_rate(baseline),
				     baseline->duration_ns >= LEAST_BASELINE_NS };
	search->blind = !finding->has_baseline;
	search->points = must(calloc(4UL * RESERVOIR_SAMPLES, sizeof(*search->points)));
	add_points(search, now, &now->strays, (struct point){ .suspect = 1 }, PKT_F_ESTABLISHED);
	add_points(search, now, &now->flows, (struct point){ .flow = 1 }, PKT_F_ESTABLISHED);
	if (finding->has_baseline) {
		add_points(search, baseline, &baseline->strays, (struct point){ .usual = 1 },
			   PKT_F_ESTABLISHED);
		add_points(search, baseline, &baseline->flows, (struct point){ .flow = 1 },
			   PKT_F_ESTABLISHED);
		inquiry.unseen_per_s = (double)MAX(baseline->strays.threshold, 1) * UNSEEN_SAMPLES *
				       NS_PER_S / (double)baseline->duration_ns;
	}
	inquiry.all = search_sum(search);
	flooding = find_floods(&inquiry, finding);
	finding->surge = finding->has_baseline &&
			 finding->per_s - flooding > 2 * finding->usual_per_s + flooding / 20 + 10;
	if (finding->surge)
		describe_surge(&inquiry, finding);
	free(search->points);
}
