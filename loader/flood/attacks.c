#include "flood/attacks.h"

#include <math.h>
#include <netinet/in.h>

#include "base/util.h"
#include "flood/describe.h"
#include "flood/search.h"
#include "flood/traffic.h"
#include "kernel/tcp/sock_diag.h"

#define LEAST_BASELINE_NS NS_PER_S
#define LEAST_SAMPLES 20
#define MAX_ROUNDS 12
/* A flood is so many times the usual rate of its kind. A tenfold crowd stays well short. */
#define FLOOD_RATIO 30
/* For SYNs that lead to no handshake, where the usual ones do. */
#define SYN_FLOOD_RATIO 5
#define FEW_SENDERS 32
/* Any search finds a gap in a baseline that so many of its samples might have been in. */
#define UNSEEN_SAMPLES 10
/* Refusing 1% of the honest traffic is as bad as passing 30% of the flood. */
#define HONEST_WORTH 30
#define DNS_PORT 53
#define QUIC_PORT 443
#define MAX_LIMIT_PER_S 10000

struct inquiry {
	const struct traffic *now, *baseline;
	bool live;
	struct search search;
	struct point all;
	double unseen_per_s;
	bool knows_ports;
	bool served[PORT_COUNT]; /* over UDP */
};

static bool may_be_served(const struct inquiry *inquiry, __u64 port)
{
	return !inquiry->knows_ports || port >= PORT_COUNT || inquiry->served[port];
}

/* What is established meets no limit, and what nothing serves is never usual. */
static void add_points(struct inquiry *inquiry, const struct traffic *traffic,
		       const struct reservoir *part, struct point kind, __u32 unwanted)
{
	struct search *search = &inquiry->search;

	for (const struct pkt_sample *it = part->items; it < part->items + part->count; it++) {
		double per_s = (double)it->weight * NS_PER_S / (double)traffic->duration_ns;
		bool is_junk = it->fields[PKT_PROTOCOL] == IPPROTO_UDP &&
			       !may_be_served(inquiry, it->fields[PKT_PORT]);

		if (!(it->flags & unwanted) && !(kind.usual && is_junk))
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

static bool is_at_udp_service(const struct inquiry *inquiry)
{
	const struct clause *clauses = inquiry->search.signature.clauses,
			    *ports = &clauses[PKT_PORT];
	bool served = false;

	for (const struct span *it = ports->spans; it < ports->spans + ports->count; it++)
		served |= it->first == it->last && may_be_served(inquiry, it->first);
	return served && is_only(&clauses[PKT_PROTOCOL], IPPROTO_UDP);
}

static bool is_verifiable(const struct signature *signature)
{
	return is_of_syns(signature) || (is_only(&signature->clauses[PKT_PROTOCOL], IPPROTO_UDP) &&
					 is_only(&signature->clauses[PKT_PORT], DNS_PORT));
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
 * Fits with ever more caution, until no honest packet fits. It stops short if too little of the
 * excess would, or if the honest ones fall no faster, which is only chance. What can be verified
 * is better covered whole than in pieces. Returns the part that is left.
 */
static double narrow(struct inquiry *inquiry)
{
	struct search *search = &inquiry->search;
	struct point sum = search_sum(search), next;
	double excess = sum.suspect - sum.usual, caution = 1, chance = inquiry->unseen_per_s / 3;
	double most = HONEST_WORTH * fmax(1, excess / (inquiry->all.usual + inquiry->all.flow));
	double least = inquiry->live && is_verifiable(&search->signature) ? 0.9 : 0.2;

	while (sum.usual + sum.flow > 0 && excess > 0 && caution < most) {
		struct signature before = search->signature;
		double part;

		caution = fmin(4 * caution, most);
		search_fit(search, caution);
		next = search_sum(search);
		part = next.suspect / fmin(excess, sum.suspect);
		if (next.suspect < least * excess ||
		    (part < 0.97 && 2 * (next.usual + next.flow + chance) >
					    part * (sum.usual + sum.flow + chance))) {
			search_set(search, &before);
			break;
		}
		sum = next;
	}
	return sum.suspect / excess;
}

static int ascending(const void *left, const void *right)
{
	return (*(const __u64 *)left > *(const __u64 *)right) -
	       (*(const __u64 *)left < *(const __u64 *)right);
}

/* Fills @values, in order, with a field of the suspects that fit; or for PKT_FIELDS their times. */
static size_t list_suspects(const struct search *search, int field, __u64 values[RESERVOIR_SAMPLES])
{
	size_t count = 0;

	for (const struct point *it = search->points; it < search->points + search->count; it++)
		if (!it->misses && it->suspect)
			values[count++] =
				field == PKT_FIELDS ? it->sample->at_ns : it->sample->fields[field];
	qsort(values, count, sizeof(*values), ascending);
	return count;
}

/* A flood may take up a small part of a capture, so it is timed by its densest quarter. */
static void measure(const struct inquiry *inquiry, double mean_per_s, struct attack *attack)
{
	const struct search *search = &inquiry->search;
	__u64 times[RESERVOIR_SAMPLES], whole_ns = inquiry->now->duration_ns, busy_ns = whole_ns;
	size_t count = list_suspects(search, PKT_FIELDS, times);
	double haste;

	for (size_t i = count / 4; i < count; i++)
		busy_ns = MIN(busy_ns, MAX(4 * (times[i] - times[i - count / 4]), NS_PER_S));
	haste = (double)whole_ns / (double)busy_ns;
	attack->limit.flood_per_s = llround(haste * mean_per_s);
	for (const struct point *it = search->points; it < search->points + search->count; it++)
		attack->bits_per_s += it->misses ? 0 : 8 * haste * it->suspect * it->sample->length;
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
	if (!is_at_udp_service(inquiry) || is_only(&clauses[PKT_FRAGMENT], true))
		return sum.flow > sum.suspect;
	/* A capture may lack the other direction of a transfer over QUIC. */
	if (!inquiry->live && is_fixed(&clauses[PKT_SOURCE]) &&
	    is_only(&clauses[PKT_SOURCE_PORT], QUIC_PORT))
		return true;
	if (inquiry->search.blind)
		return !is_fixed(&clauses[PKT_TTL]) && !is_fixed(&clauses[PKT_LENGTH]) &&
		       !is_fixed(&clauses[PKT_SOURCE_PORT]) && !is_fixed(&clauses[PKT_SOURCE]);
	usual = service_rate(inquiry->baseline, signature);
	return usual && 3 * (sum.usual + (kept < 0.8) * inquiry->unseen_per_s) >
				usual * sum.suspect / service_rate(now, signature);
}

/* Nothing tells a few senders of a tunnel or a stream from a flood, if no answer mirrors them. */
static bool is_blunt(const struct inquiry *inquiry, struct point sum)
{
	const struct signature *signature = &inquiry->search.signature;
	__u64 sources[RESERVOIR_SAMPLES], protocol = signature->clauses[PKT_PROTOCOL].spans->first;
	size_t count = list_suspects(&inquiry->search, PKT_SOURCE, sources), senders = 1;
	bool blind = inquiry->search.blind;

	for (size_t i = 1; i < count; i++)
		senders += sources[i] != sources[i - 1];
	if (protocol == IPPROTO_TCP || protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6)
		return false;
	if (protocol != IPPROTO_UDP || is_only(&signature->clauses[PKT_FRAGMENT], true))
		return senders <= FEW_SENDERS;
	if (is_verifiable(signature))
		return is_at_udp_service(inquiry) && blind && senders <= FEW_SENDERS;
	return is_at_udp_service(inquiry) &&
	       (blind || senders <= FEW_SENDERS ||
		20 * sum.usual > service_rate(inquiry->baseline, signature));
}

/* Returns whether what the search has found is a flood. */
static bool judge(const struct inquiry *inquiry, double kept, struct attack *attack)
{
	const struct signature *signature = &inquiry->search.signature;
	const struct traffic *baseline = inquiry->baseline;
	struct point sum = search_sum(&inquiry->search), all = inquiry->all;
	double per_s, honest = all.usual + all.flow;
	bool syns_complete =
		is_of_syns(signature) &&
		2e9 * (double)baseline->unfinished < sum.usual * (double)baseline->duration_ns;

	*attack = (struct attack){ .limit.signature = *signature, .usual_per_s = sum.usual };
	measure(inquiry, sum.suspect, attack);
	per_s = (double)attack->limit.flood_per_s;
	if (sum.samples < LEAST_SAMPLES || per_s < fmax(LEAST_FLOOD_PER_S, all.usual / 10) ||
	    per_s < (syns_complete ? SYN_FLOOD_RATIO : FLOOD_RATIO) *
			    (sum.usual + inquiry->unseen_per_s) ||
	    is_crowd(inquiry, sum, kept))
		return false;
	attack->spares_flows = !is_of_syns(signature) && (inquiry->live || sum.flow > honest / 100);
	attack->limit.verifies = is_verifiable(signature);
	attack->limit.per_s = (__u32)fmax(fmin(per_s / 100, MAX_LIMIT_PER_S), 2 * sum.usual);
	attack->flood_share = fmin(1, (sum.suspect - sum.usual) / fabs(all.suspect - all.usual));
	honest = fmax(honest, all.usual + traffic_rate(inquiry->now, &inquiry->now->flows, NULL));
	attack->rest_share =
		honest ? (sum.usual + (inquiry->live || !attack->spares_flows) * sum.flow) / honest
		       : 0;
	attack->is_blunt = is_blunt(inquiry, sum);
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
		if (search_sum(search).samples < LEAST_SAMPLES / 2)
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
	add_points(inquiry, now, &now->flows, (struct point){ .suspect = 1 }, 0);
	add_points(inquiry, now, &now->strays, (struct point){ .suspect = 1 }, 0);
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

void attacks_find(const struct traffic *now, const struct traffic *baseline,
		  const struct iface *live, struct finding *finding)
{
	struct inquiry inquiry = { now, baseline, live };
	struct search *search = &inquiry.search;
	struct error ignored;
	double flooding;

	inquiry.knows_ports = live && !iface_forwards(live) &&
			      !sockets_list(IPPROTO_UDP, inquiry.served, &ignored);
	*finding = (struct finding){ whole_rate(now), whole_rate(baseline),
				     baseline->duration_ns > (live ? LEAST_BASELINE_NS : 0) };
	search->blind = !finding->has_baseline;
	search->points = must(calloc(4UL * RESERVOIR_SAMPLES, sizeof(*search->points)));
	add_points(&inquiry, now, &now->strays, (struct point){ .suspect = 1 }, PKT_F_ESTABLISHED);
	add_points(&inquiry, now, &now->flows, (struct point){ .flow = 1 }, PKT_F_ESTABLISHED);
	if (finding->has_baseline) {
		add_points(&inquiry, baseline, &baseline->strays, (struct point){ .usual = 1 },
			   PKT_F_ESTABLISHED);
		add_points(&inquiry, baseline, &baseline->flows, (struct point){ .flow = 1 },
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
