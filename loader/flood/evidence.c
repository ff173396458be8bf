/*
 * The packets that have each kind of evidence are searched apart. A limit asks for that evidence
 * beside its signature, so whatever else fits the signature passes.
 */
#include "flood/evidence.h"

#include <netinet/in.h>
#include <stdint.h>

#include "base/util.h"
#include "flood/traffic.h"
#include "kernel/tcp/sock_diag.h"

/* A range that is fitted to few samples falls short at both ends, by about this part. */
#define RANGE_MARGIN 8
/* Forged sources are nearly all different. Resolvers come back. */
#define FORGED_DISTINCT_PART 0.9
/* A call, a player or a host's log sends less to one port. */
#define HEAVY_SENDER_PER_S 100
/* A baseline tells what a service's clients are like once it has this many times what it could
 * miss. */
#define KNOWN_CLIENTS_RATIO 2

/* Leaves only the suspects with @evidence, and the honest packets of their protocols. */
static void keep_only(struct search *search, enum evidence evidence)
{
	bool protocols[UINT8_MAX + 1] = {};
	size_t kept = 0;

	for (size_t i = 0; i < search->count; i++) {
		const struct point *it = &search->points[i];
		bool *has_suspects = &protocols[it->sample->fields[PKT_PROTOCOL] & UINT8_MAX];

		if (it->suspect && it->sample->evidence != evidence)
			continue;
		*has_suspects |= it->suspect > 0;
		if (*has_suspects)
			search->points[kept++] = *it;
	}
	search->count = kept;
}

static void widen(struct clause *clause, __u64 most)
{
	struct span *span = clause->spans;
	__u64 margin = (span->last - span->first) / RANGE_MARGIN;

	if (clause->count != 1)
		return;
	span->first -= MIN(margin, span->first);
	span->last = MIN(span->last + margin, most);
}

/* A client that is told to come over TCP must find something there. */
static bool dns_lacks_tcp(const struct attack *attack)
{
	const struct ports dns = { .count = 1, .ranges = { { DNS_PORT, DNS_PORT } } };

	return attack->is_local && sockets_serve(IPPROTO_UDP, &dns) &&
	       !sockets_serve(IPPROTO_TCP, &dns);
}

/* Whether the signature would leave out a one-way stream that has yet to begin. */
static bool is_distinctive(const struct signature *signature)
{
	const struct clause *clauses = signature->clauses;

	return clause_is_fixed(&clauses[PKT_TTL]) || clause_is_fixed(&clauses[PKT_LENGTH]) ||
	       clause_is_fixed(&clauses[PKT_SOURCE_PORT]) || clauses[PKT_PAYLOAD_LENGTH].count;
}

/* All that its service gets with the same lengths and bytes. */
static struct signature content_of(const struct signature *signature)
{
	struct signature content = signature_of_service(signature);

	content.clauses[PKT_LENGTH] = signature->clauses[PKT_LENGTH];
	for (int field = PKT_PAYLOAD_LENGTH; field < PKT_FIELDS; field++)
		content.clauses[field] = signature->clauses[field];
	return content;
}

/* Whether most of what the service's own clients send has other lengths, or other bytes. */
static bool is_unlike_clients(const struct traffic *now, const struct signature *signature)
{
	struct signature service = signature_of_service(signature), content = content_of(signature);

	return traffic_rate(now, &now->flows, &content) <
	       traffic_rate(now, &now->flows, &service) / 2;
}

/* Whether those whom the service answers never come back, and mostly imitate the ignored. */
static bool may_answer_only_forgers(const struct traffic *now, const struct signature *signature)
{
	struct signature service = signature_of_service(signature), content = content_of(signature);
	double ignored_per_s = traffic_rate(now, &now->strays, signature);

	return traffic_rate(now, &now->flows, &service) == 0 &&
	       traffic_rate(now, &now->strays, &content) - ignored_per_s >
		       (traffic_rate(now, &now->strays, &service) - ignored_per_s) / 2;
}

/* The rate at which the baseline has such packets, from before their service answered anybody. */
static double one_way_rate(const struct traffic *baseline, const struct signature *signature)
{
	__u64 packets = 0;

	for (__u64 i = 0; i < baseline->strays.count; i++) {
		const struct pkt_sample *it = &baseline->strays.items[i];

		if (it->evidence == EVIDENCE_NONE && signature_fits(signature, it))
			packets += it->weight;
	}
	return packets ? (double)packets * NS_PER_S / (double)baseline->duration_ns : 0;
}

/* A forger who gets one answer from a service of one-way streams must not turn it against them. */
static bool is_ignored_flood(const struct inquiry *inquiry, const struct attack *attack)
{
	const struct signature *signature = &attack->limit.signature;
	double per_s = (double)attack->limit.flood_per_s;

	if (per_s / (double)MAX(attack->senders, attack->ports) < HEAVY_SENDER_PER_S ||
	    one_way_rate(inquiry->baseline, signature) > per_s / 2 ||
	    may_answer_only_forgers(inquiry->now, signature))
		return false;
	/* Another host may answer some of its clients through another router. */
	return attack->is_local ||
	       (attack->has_few_senders && is_unlike_clients(inquiry->now, signature));
}

static bool is_syn_flood(const struct inquiry *inquiry, const struct attack *attack)
{
	double per_s = (double)attack->limit.flood_per_s;

	return traffic_unfinished_rate(inquiry->now) > per_s / 2 &&
	       traffic_follow_up_rate(inquiry->now, &attack->limit.signature) < per_s / 2 &&
	       per_s > 2 * attack->usual_per_s;
}

/* TCP costs a resolver and its server more than UDP, so only what looks forged is sent there. */
static bool is_query_flood(const struct inquiry *inquiry, double kept, const struct attack *attack)
{
	const struct signature *signature = &attack->limit.signature;
	const struct traffic *baseline = inquiry->baseline;
	struct signature service = signature_of_service(signature);
	bool knows_clients =
		!inquiry->search.blind && traffic_rate(baseline, &baseline->strays, &service) >
						  KNOWN_CLIENTS_RATIO * inquiry->unseen_per_s;

	return (double)attack->senders > FORGED_DISTINCT_PART * (double)attack->samples &&
	       (knows_clients || clause_is_fixed(&signature->clauses[PKT_TTL])) &&
	       inquiry_is_unusual(inquiry, kept, attack) && !dns_lacks_tcp(attack);
}

static bool is_flood(const struct inquiry *inquiry, double kept, const struct attack *attack)
{
	const struct signature *signature = &attack->limit.signature;
	bool may_be_tcp = clause_holds(&signature->clauses[PKT_PROTOCOL], IPPROTO_TCP);

	switch ((enum evidence)attack->limit.evidence) {
	case EVIDENCE_CLOSED:
		return true;
	case EVIDENCE_IGNORED:
		return is_ignored_flood(inquiry, attack);
	case EVIDENCE_UNASKED:
		/* Another host may have opened a few connections by a way that we do not see. */
		return attack->is_local || !attack->has_few_senders || !may_be_tcp;
	case EVIDENCE_REJECTED:
		return !attack->usual_per_s && is_distinctive(signature);
	case EVIDENCE_UNREPEATED:
		return traffic_follow_up_rate(inquiry->now, signature) <
		       (double)attack->limit.flood_per_s / 2;
	case EVIDENCE_VERIFIABLE:
		return may_be_tcp ? is_syn_flood(inquiry, attack)
				  : is_query_flood(inquiry, kept, attack);
	case EVIDENCE_NONE:
	case EVIDENCE_HARM:
		break;
	}
	return false;
}

static void find_kind(struct inquiry *inquiry, enum evidence evidence, double least_per_s,
		      struct finding *finding)
{
	const struct traffic *now = inquiry->now;
	struct search *search = &inquiry->search;
	bool suffices = evidence_suffices(evidence);

	search->count = 0;
	search->blind = !suffices && !finding->has_baseline;
	inquiry_add(inquiry, now, &now->strays, (struct point){ .suspect = 1 }, PKT_F_ESTABLISHED);
	if (!suffices)
		inquiry_add_honest(inquiry);
	inquiry->all = search_sum(search);
	keep_only(search, evidence);
	for (int round = 0; round < MAX_ROUNDS && finding->count < MAX_ATTACKS; round++) {
		struct attack *attack = &finding->attacks[finding->count];
		struct clause *clauses = attack->limit.signature.clauses;
		double kept = inquiry_fit(inquiry);

		if (!kept)
			break;
		inquiry_report(inquiry, attack);
		attack->limit.evidence = evidence;
		if (attack->samples >= LEAST_SAMPLES &&
		    (double)attack->limit.flood_per_s >= least_per_s &&
		    is_flood(inquiry, kept, attack))
			finding->count++;
		if (suffices) {
			widen(&clauses[PKT_TTL], UINT8_MAX);
			widen(&clauses[PKT_LENGTH], UINT16_MAX);
			widen(&clauses[PKT_SOURCE_PORT], UINT16_MAX);
			widen(&clauses[PKT_PORT], UINT16_MAX);
			attack->limit.verifies =
				signature_can_fit_verifiable(&attack->limit.signature);
		}
		inquiry_set_aside(inquiry);
	}
}

void evidence_find(struct inquiry *inquiry, double least_per_s, struct finding *finding)
{
	for (enum evidence evidence = EVIDENCE_CLOSED; evidence < EVIDENCE_HARM; evidence++) {
		double least = evidence_suffices(evidence) ? least_per_s : LEAST_FLOOD_PER_S;

		if (traffic_evidence_rate(inquiry->now, evidence) >= least)
			find_kind(inquiry, evidence, least, finding);
	}
}
