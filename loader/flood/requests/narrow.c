#include "flood/requests/narrow.h"

#include <math.h>

#include "base/util.h"
#include "flood/fit.h"

/* What a limit is worth is the part of the excess that it fits, less these if it misses its aim. */
#define COST_OF_MISSING_AIM 0.2
#define COST_OF_USUAL_SHARE 10
/* A clause that lets in this part of the usual says nothing, unless it is needed. */
#define TELLING_PART 0.8
#define SHORT_LIST 3
/* Every visitor is new to the baseline, so an address that is named must have asked for more. */
#define REQUESTS_OF_VISITOR 100

void sums_add(struct request_sums *sums, const struct request_row *row)
{
	if (row->is_usual) {
		sums->usual_requests += row->per_s;
		sums->usual_ms += row->per_s * row->ms;
		sums->usual_samples++;
	} else {
		sums->requests += row->per_s;
		sums->ms += row->per_s * row->ms;
		sums->samples++;
	}
}

struct request_sums sum_fitting(const struct request_inquiry *inquiry, __u32 fields)
{
	struct request_sums sums = {};

	for (size_t i = 0; i < inquiry->rows.count; i++)
		if (!(inquiry->search.points[i].misses & fields) &&
		    (inquiry->rows.items[i].is_usual || !inquiry->rows.items[i].is_taken))
			sums_add(&sums, &inquiry->rows.items[i]);
	return sums;
}

double usual_share(const struct request_inquiry *inquiry, struct request_sums sums)
{
	if (inquiry->search.blind)
		return 0;
	return fmax(sums.usual_requests / inquiry->all.usual_requests,
		    sums.usual_ms / inquiry->all.usual_ms);
}

double excess_ms(struct request_sums sums)
{
	return sums.ms - sums.usual_ms;
}

static double fitted_score(const struct fit *fit)
{
	struct point sum = search_sum(fit->search);

	return score_of(fit, &sum);
}

/* A match has one `query`: a list of parameters, or else, if that is better, any odd one. */
static void fit_query(struct fit *fit)
{
	struct search *search = fit->search;
	struct clause listed;
	double listed_score;

	clause_set(search, REQ_ODD_QUERY, (struct clause){});
	fit_any_bit(fit, REQ_QUERY);
	listed = search->signature.clauses[REQ_QUERY];
	listed_score = fitted_score(fit);
	clause_set(search, REQ_QUERY, (struct clause){});
	fit_all_bits(fit, REQ_ODD_QUERY);
	if (fitted_score(fit) > listed_score + fit->slack)
		return;
	clause_set(search, REQ_ODD_QUERY, (struct clause){});
	clause_set(search, REQ_QUERY, listed);
}

/* Leaves out the single addresses that ask for no more than a visitor might. */
static void fit_sources(const struct request_inquiry *inquiry, struct fit *fit)
{
	struct clause fitted, kept = { .mask = ~0ULL };

	fit_addresses(fit, REQ_SOURCE);
	fitted = fit->search->signature.clauses[REQ_SOURCE];
	for (const struct span *span = fitted.spans; span < fitted.spans + fitted.count; span++) {
		double requests = 0;

		for_each_row(it, &inquiry->rows)
			if (!it->is_usual && it->fields[REQ_SOURCE] == span->first)
				requests += it->sample->weight;
		if (span->first != span->last || requests >= REQUESTS_OF_VISITOR)
			kept.spans[kept.count++] = *span;
	}
	clause_set(fit->search, REQ_SOURCE, kept);
}

static void fit_fields(struct request_inquiry *inquiry, double caution)
{
	struct fit fit = fit_new(&inquiry->search, caution);

	for (int pass = 0; pass < FIT_PASSES; pass++) {
		fit_any_bit(&fit, REQ_PATH);
		fit_query(&fit);
		fit_all_bits(&fit, REQ_HEADERS);
		fit_any_bit(&fit, REQ_AGENT);
		fit_any_bit(&fit, REQ_METHOD);
		fit_any_bit(&fit, REQ_HOST);
		fit_sources(inquiry, &fit);
		fit_all_bits(&fit, REQ_NOT_QUERY);
		fit_all_bits(&fit, REQ_NOT_AGENT);
		fit_all_bits(&fit, REQ_NOT_PATH);
	}
	free(fit.bins);
}

/* Fits with ever more caution until it meets @aim, and keeps the step that is worth most. */
static void narrow(struct request_inquiry *inquiry, double aim)
{
	struct search *search = &inquiry->search;
	struct signature best = {};
	double excess, best_worth = -INFINITY;

	search_set(search, &best);
	excess = excess_ms(sum_fitting(inquiry, 0));
	for (int caution = 1; excess > 0 && caution <= MOST_CAUTION; caution *= 2) {
		struct request_sums sums;
		double worth, share;

		fit_fields(inquiry, caution);
		sums = sum_fitting(inquiry, ALL_FIELDS);
		share = usual_share(inquiry, sums);
		worth = excess_ms(sums) / excess;
		if (share > aim)
			worth -= COST_OF_USUAL_SHARE * (share - aim);
		if (share > aim + MOST_USUAL_SHARE - AIMED_USUAL_SHARE)
			worth -= COST_OF_MISSING_AIM;
		if (worth > best_worth && sums.samples >= LEAST_FLOOD_SAMPLES) {
			best_worth = worth;
			best = search->signature;
		}
		if (share <= aim || sums.samples < LEAST_FLOOD_SAMPLES)
			break;
	}
	search_set(search, &best);
}

int clause_values(const struct signature *signature, int field)
{
	const struct clause *clause = &signature->clauses[field];

	return field == REQ_SOURCE ? (int)clause->count : __builtin_popcountll(clause->mask);
}

bool is_brittle(const struct request_inquiry *inquiry, int field)
{
	return clause_values(&inquiry->search.signature, field) > SHORT_LIST;
}

/* One that spares no usual request stays only if it is short and telling, as a margin of safety. */
static bool is_needless(const struct request_inquiry *inquiry, int field, double aim)
{
	struct request_sums without = sum_fitting(inquiry, ALL_FIELDS & ~BIT(field));

	if (is_brittle(inquiry, field) && usual_share(inquiry, without) <= aim)
		return true;
	if (inquiry->search.blind)
		return field == REQ_METHOD || field == REQ_HOST;
	if (without.usual_samples > sum_fitting(inquiry, ALL_FIELDS).usual_samples)
		return false;
	return is_brittle(inquiry, field) || field == REQ_METHOD || field_excludes(field) ||
	       sum_fitting(inquiry, BIT(field)).usual_requests >
		       TELLING_PART * inquiry->all.usual_requests;
}

static void prune(struct request_inquiry *inquiry, double aim)
{
	for (int field = REQ_FIELDS - 1; field >= 0; field--)
		if (inquiry->search.signature.clauses[field].count &&
		    is_needless(inquiry, field, aim))
			clause_set(&inquiry->search, field, (struct clause){});
}

void inquiry_narrow(struct request_inquiry *inquiry, double aim)
{
	narrow(inquiry, aim);
	prune(inquiry, aim);
}
