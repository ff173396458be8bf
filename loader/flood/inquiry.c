#include "flood/inquiry.h"

#include <math.h>
#include <netinet/in.h>

#include "base/util.h"
#include "flood/describe.h"
#include "flood/traffic.h"

/* A flood is so many times the usual rate of its kind. A tenfold crowd stays well short. */
#define FLOOD_RATIO 30
/* For SYNs that lead to no handshake, where the usual ones do. */
#define SYN_FLOOD_RATIO 5
/* It is also at least this part of all that is usual. */
#define LEAST_PART_OF_USUAL 0.1
/* Any search finds a gap in a baseline that so many of its samples might have been in. */
#define UNSEEN_SAMPLES 10
/* Refusing 1% of the honest traffic is as bad as passing 30% of the flood. */
#define HONEST_WORTH 30
/* The parts of the excess that narrowing must keep. What can be verified is best covered whole. */
#define LEAST_KEPT 0.2
#define LEAST_KEPT_TO_VERIFY 0.9
/* A step of narrowing that keeps this much has cost nothing. */
#define FREE_STEP 0.97
/* Narrowing that has kept less may have found only a gap in the baseline. */
#define MOSTLY_KEPT 0.8
/* A crowd fits a signature at most so many times as often as the service's usual clients do. */
#define CROWD_RATIO 3
/* A limit that fits this part of a service's usual new clients is blunt. */
#define BLUNT_PART 0.05
/* Limits spare flows if they would fit this part of the honest traffic. */
#define NOTABLE_PART 0.01
/* A limit passes this part of its flood, within these bounds, and at least twice the usual. */
#define PASSED_PART 0.01
#define LEAST_LIMIT_PER_S 10
#define MAX_LIMIT_PER_S 10000
#define QUIC_PORT 443

static bool may_be_served(const struct inquiry *inquiry, __u64 port)
{
	return !inquiry->knows_ports || port >= PORT_COUNT || inquiry->served[port];
}

void inquiry_add(struct inquiry *inquiry, const struct traffic *traffic,
		 const struct reservoir *part, struct point kind, __u32 unwanted_flags)
{
	struct search *search = &inquiry->search;

	for (const struct pkt_sample *it = part->items; it < part->items + part->count; it++) {
		double per_s = (double)it->weight * NS_PER_S / (double)traffic->duration_ns;
		bool is_junk = evidence_suffices(it->evidence) ||
			       (it->fields[PKT_PROTOCOL] == IPPROTO_UDP &&
				!may_be_served(inquiry, it->fields[PKT_PORT]));

		/* Junk is never usual, however long it has been coming. */
		if (!(it->flags & unwanted_flags) && !(kind.usual && is_junk))
			search->points[search->count++] = (struct point){
				{ it }, kind.suspect * per_s, kind.usual * per_s, kind.flow * per_s
			};
	}
}

void inquiry_add_honest(struct inquiry *inquiry)
{
	const struct traffic *now = inquiry->now, *baseline = inquiry->baseline;
	const struct point flow = { .flow = 1 }, usual = { .usual = 1 };

	inquiry_add(inquiry, now, &now->flows, flow, PKT_F_ESTABLISHED);
	if (inquiry->search.blind)
		return;
	inquiry_add(inquiry, baseline, &baseline->strays, usual, PKT_F_ESTABLISHED);
	inquiry_add(inquiry, baseline, &baseline->flows, flow, PKT_F_ESTABLISHED);
	inquiry->unseen_per_s = (double)MAX(baseline->strays.threshold, 1) * UNSEEN_SAMPLES *
				NS_PER_S / (double)baseline->duration_ns;
}

static bool is_at_udp_service(const struct inquiry *inquiry)
{
	const struct clause *clauses = inquiry->search.signature.clauses,
			    *ports = &clauses[PKT_PORT];
	bool served = false;

	for (const struct span *it = ports->spans; it < ports->spans + ports->count; it++)
		served |= it->first == it->last && may_be_served(inquiry, it->first);
	return served && clause_is_only(&clauses[PKT_PROTOCOL], IPPROTO_UDP);
}

/* The rate of all the strays to the signature's ports. */
static double service_rate(const struct traffic *traffic, const struct signature *signature)
{
	struct signature service = signature_of_service(signature);

	return traffic_rate(traffic, &traffic->strays, &service);
}

/*
 * Fits with ever more caution, until no honest packet fits. It stops short if too little of the
 * excess would, or if the honest ones fall no faster, which is only chance. Returns
 * the part that is left.
 */
static double narrow(struct inquiry *inquiry)
{
	struct search *search = &inquiry->search;
	struct point sum = search_sum(search), next;
	double excess = sum.suspect - sum.usual, caution = 1, chance = inquiry->unseen_per_s / 3;
	double most = HONEST_WORTH * fmax(1, excess / (inquiry->all.usual + inquiry->all.flow));
	double least = inquiry->live && signature_is_verifiable(&search->signature)
			       ? LEAST_KEPT_TO_VERIFY
			       : LEAST_KEPT;

	while (sum.usual + sum.flow > 0 && excess > 0 && caution < most) {
		struct signature before = search->signature;
		double part;

		caution = fmin(4 * caution, most);
		search_fit(search, caution);
		next = search_sum(search);
		part = next.suspect / fmin(excess, sum.suspect);
		if (next.suspect < least * excess ||
		    (part < FREE_STEP && 2 * (next.usual + next.flow + chance) >
						 part * (sum.usual + sum.flow + chance))) {
			search_set(search, &before);
			break;
		}
		sum = next;
	}
	return sum.suspect / excess;
}

double inquiry_fit(struct inquiry *inquiry)
{
	search_seed(&inquiry->search);
	search_fit(&inquiry->search, 1);
	if (search_sum(&inquiry->search).samples < LEAST_SAMPLES / 2)
		return 0;
	return narrow(inquiry);
}

void inquiry_set_aside(struct inquiry *inquiry)
{
	struct search *search = &inquiry->search;

	for (struct point *it = search->points; it < search->points + search->count; it++)
		if (!it->misses)
			it->suspect = 0;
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

static size_t count_values(const struct search *search, int field)
{
	__u64 values[RESERVOIR_SAMPLES];
	size_t count = list_suspects(search, field, values), distinct = 1;

	for (size_t i = 1; i < count; i++)
		distinct += values[i] != values[i - 1];
	return distinct;
}

static bool is_for_this_host(const struct search *search)
{
	for (const struct point *it = search->points; it < search->points + search->count; it++)
		if (!it->misses && it->suspect && !(it->sample->flags & PKT_F_LOCAL))
			return false;
	return true;
}

void inquiry_report(const struct inquiry *inquiry, struct attack *attack)
{
	const struct signature *signature = &inquiry->search.signature;
	struct point sum = search_sum(&inquiry->search), all = inquiry->all;
	double honest = all.usual + all.flow, refused = sum.usual, passed;

	*attack = (struct attack){ .limit.signature = *signature, .usual_per_s = sum.usual };
	measure(inquiry, sum.suspect, attack);
	attack->samples = sum.samples;
	attack->senders = count_values(&inquiry->search, PKT_SOURCE);
	attack->ports = count_values(&inquiry->search, PKT_PORT);
	attack->has_few_senders = attack->senders <= FEW_SENDERS;
	attack->is_local = is_for_this_host(&inquiry->search);
	attack->spares_flows = !signature_is_of_syns(signature) &&
			       (inquiry->live || sum.flow > NOTABLE_PART * honest);
	attack->limit.verifies = signature_can_fit_verifiable(signature);
	passed = fmin(PASSED_PART * (double)attack->limit.flood_per_s, MAX_LIMIT_PER_S);
	attack->limit.per_s = (__u32)fmax(fmax(passed, LEAST_LIMIT_PER_S), 2 * sum.usual);
	attack->flood_share = fmin(1, (sum.suspect - sum.usual) / fabs(all.suspect - all.usual));
	honest = fmax(honest, all.usual + traffic_rate(inquiry->now, &inquiry->now->flows, NULL));
	if (inquiry->live || !attack->spares_flows)
		refused += sum.flow;
	attack->rest_share = honest ? refused / honest : 0;
	signature_describe(signature, attack->limit.text, sizeof(attack->limit.text));
}

static bool is_varied(const struct clause *clauses)
{
	return !clause_is_fixed(&clauses[PKT_TTL]) && !clause_is_fixed(&clauses[PKT_LENGTH]) &&
	       !clause_is_fixed(&clauses[PKT_SOURCE_PORT]) &&
	       !clause_is_fixed(&clauses[PKT_SOURCE]);
}

/* A service's real clients differ among themselves, and a crowd of them is like its usual ones. */
static bool is_crowd(const struct inquiry *inquiry, struct point sum, double kept)
{
	const struct signature *signature = &inquiry->search.signature;
	const struct clause *clauses = signature->clauses;
	double usual, fitting = sum.usual;

	if (signature_is_of_syns(signature))
		return traffic_unfinished_rate(inquiry->now) < sum.suspect / 2;
	if (!is_at_udp_service(inquiry) || clause_is_only(&clauses[PKT_FRAGMENT], true))
		return sum.flow > sum.suspect;
	/* A capture may lack the other direction of a transfer over QUIC. */
	if (!inquiry->live && clause_is_fixed(&clauses[PKT_SOURCE]) &&
	    clause_is_only(&clauses[PKT_SOURCE_PORT], QUIC_PORT))
		return true;
	if (inquiry->search.blind)
		return is_varied(clauses);
	usual = service_rate(inquiry->baseline, signature);
	if (!usual)
		return false;
	if (kept < MOSTLY_KEPT)
		fitting += inquiry->unseen_per_s;
	return CROWD_RATIO * fitting / usual > sum.suspect / service_rate(inquiry->now, signature);
}

bool inquiry_is_unusual(const struct inquiry *inquiry, double kept, const struct attack *attack)
{
	struct point sum = search_sum(&inquiry->search);
	double per_s = (double)attack->limit.flood_per_s, ratio = FLOOD_RATIO;

	if (signature_is_of_syns(&attack->limit.signature) &&
	    traffic_unfinished_rate(inquiry->baseline) < sum.usual / 2)
		ratio = SYN_FLOOD_RATIO;
	return per_s >= fmax(LEAST_FLOOD_PER_S, LEAST_PART_OF_USUAL * inquiry->all.usual) &&
	       per_s >= ratio * (sum.usual + inquiry->unseen_per_s) &&
	       !is_crowd(inquiry, sum, kept);
}

/* Nothing tells a few senders of a tunnel or a stream from a flood, if no answer mirrors them. */
bool inquiry_is_blunt(const struct inquiry *inquiry, const struct attack *attack)
{
	const struct signature *signature = &attack->limit.signature;
	__u64 protocol = signature->clauses[PKT_PROTOCOL].spans->first;
	bool blind = inquiry->search.blind;

	if (protocol == IPPROTO_TCP || protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6)
		return false;
	if (protocol != IPPROTO_UDP || clause_is_only(&signature->clauses[PKT_FRAGMENT], true))
		return attack->has_few_senders;
	if (!is_at_udp_service(inquiry))
		return false;
	if (signature_is_verifiable(signature))
		return blind && attack->has_few_senders;
	return blind || attack->has_few_senders ||
	       attack->usual_per_s > BLUNT_PART * service_rate(inquiry->baseline, signature);
}
