#include "flood/requests/floods.h"

#include <math.h>
#include <unistr.h>

#include "base/util.h"
#include "flood/fit.h"
#include "flood/requests/internal.h"

#define LEAST_USUAL_SAMPLES 30
/* Fewer cannot show that a limit fits under a hundredth of them. */
#define SAMPLES_TO_BE_SAFE 100
#define ELEVATED_RATIO 1.5
#define SURGE_RATIO 2

/* The search aims below MOST_USUAL_SHARE, since a sample may show less than there is. */
#define AIMED_USUAL_SHARE 0.006
#define MOST_CAUTION 4096
/* What a limit is worth is the part of the excess that it fits, less these if it misses its aim. */
#define COST_OF_MISSING_AIM 0.2
#define COST_OF_USUAL_SHARE 10
/* A clause that lets in this part of the usual says nothing, unless it is needed. */
#define TELLING_PART 0.8
#define SHORT_LIST 3
#define LEAST_SPAN_S 10

/* A flood has so many samples, and this part of the excess. */
#define LEAST_FLOOD_SAMPLES 25
#define LEAST_PART_OF_EXCESS 0.08
/* It has so many requests a second, or asks for so many seconds of the origin's time in each. */
#define LEAST_FLOOD_PER_S 20
#define LEAST_BUSY 0.25
/* It has grown so many times more than the rest has, beyond samples that chance may have hidden. */
#define FLOOD_RATIO 5
#define UNSEEN_SAMPLES 3
#define MOST_NAMED_SHARE 0.2
/* Together, floods ask for this part of the usual time; or less, up to so much, if it has slowed.
 */
#define LEAST_PART_OF_USUAL 0.5
#define MOST_CREDIT_FOR_SLOWDOWN 2.5
/* Browsers fetch a page's parts, so a crowd brings at least so many other requests for each page.
 */
#define PARTS_OF_PAGE 0.5
/* Clients that fit no more than this part of the usual ones are a kind of their own. */
#define DISTINCT_CLIENTS_PART 0.3
/* With no baseline: such a part of the requests fail or are slow, and the flood is most of them. */
#define STRAINED_PART 0.25
#define SLOW_MS 1000
#define BLIND_PART 0.6

/* A limit passes twice the usual rate of what it fits, within these parts of its flood. */
#define LEAST_PASSED_PART 0.01
#define MOST_PASSED_PART 0.03

#define CLIENT_FIELDS (BIT(REQ_HEADERS) | BIT(REQ_AGENT) | BIT(REQ_NOT_AGENT) | BIT(REQ_SOURCE))
#define ALL_FIELDS (BIT(REQ_FIELDS) - 1)

/* Each has a second's worth. */
struct request_sums {
	double requests, ms;
	double usual_requests, usual_ms;
	size_t samples, usual_samples;
};

struct fitted_flood {
	struct signature signature;
	struct request_sums sums;
	double haste; /* how much higher its rate is while it lasts, than on the whole */
	bool has_distinct_clients;
};

/* Point N of the search is row N. */
struct request_inquiry {
	struct request_rows rows;
	struct traits traits;
	struct search search;
	struct request_costs costs;
	struct request_sums all;
	double duration_s;
	bool *is_taken; /* for each row: an earlier flood fits it */
};

static void add_row(struct request_sums *sums, const struct request_row *row)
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

/* Over the rows that fit the clauses of @fields. The usual ones count for each flood that they fit.
 */
static struct request_sums sum_fitting(const struct request_inquiry *inquiry, __u32 fields)
{
	struct request_sums sums = {};

	for (size_t i = 0; i < inquiry->rows.count; i++)
		if (!(inquiry->search.points[i].misses & fields) &&
		    (inquiry->rows.items[i].is_usual || !inquiry->is_taken[i]))
			add_row(&sums, &inquiry->rows.items[i]);
	return sums;
}

static double usual_share(const struct request_inquiry *inquiry, struct request_sums sums)
{
	if (inquiry->search.blind)
		return 0;
	return fmax(sums.usual_requests / inquiry->all.usual_requests,
		    sums.usual_ms / inquiry->all.usual_ms);
}

static double excess_ms(struct request_sums sums)
{
	return sums.ms - sums.usual_ms;
}

static void add_rows(struct request_rows *rows, const struct request_traffic *traffic,
		     bool is_usual)
{
	for (size_t i = 0; i < traffic->count; i++) {
		struct request_row *row = &rows->items[rows->count++];

		row->sample = &traffic->items[i];
		row->is_usual = is_usual;
		row->per_s = row->sample->weight / traffic->duration_s;
		request_sample_text(row->sample, &row->text, row->headers);
	}
}

/* Refusing a cheap usual request is as bad as a costly one, so each also counts as an average one.
 */
static void add_points(struct request_inquiry *inquiry)
{
	struct search *search = &inquiry->search;

	search->points = must(calloc(inquiry->rows.count, sizeof(*search->points)));
	for_each_row(it, &inquiry->rows)
	{
		struct point *point = &search->points[search->count++];

		point->fields = it->fields;
		if (it->is_usual) {
			point->usual = it->per_s * it->ms;
			point->flow =
				it->per_s * inquiry->all.usual_ms / inquiry->all.usual_requests;
		} else {
			point->suspect = it->per_s * it->ms;
		}
	}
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

static void fit_fields(struct search *search, double caution)
{
	struct fit fit = fit_new(search, caution);

	for (int pass = 0; pass < FIT_PASSES; pass++) {
		fit_any_bit(&fit, REQ_PATH);
		fit_query(&fit);
		fit_all_bits(&fit, REQ_HEADERS);
		fit_any_bit(&fit, REQ_AGENT);
		fit_any_bit(&fit, REQ_METHOD);
		fit_any_bit(&fit, REQ_HOST);
		fit_addresses(&fit, REQ_SOURCE);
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

		fit_fields(search, caution);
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

static int alternatives(const struct clause *clause, int field)
{
	return field == REQ_SOURCE ? (int)clause->count : __builtin_popcountll(clause->mask);
}

/* One that spares no usual request stays only if it is short and telling, as a margin of safety. */
static bool is_needless(const struct request_inquiry *inquiry, int field)
{
	const struct clause *clause = &inquiry->search.signature.clauses[field];
	bool is_long = alternatives(clause, field) > SHORT_LIST;

	if (inquiry->search.blind)
		return is_long || field == REQ_METHOD || field == REQ_HOST;
	if (sum_fitting(inquiry, ALL_FIELDS & ~BIT(field)).usual_samples >
	    sum_fitting(inquiry, ALL_FIELDS).usual_samples)
		return false;
	return is_long || field == REQ_METHOD || field_excludes(field) ||
	       sum_fitting(inquiry, BIT(field)).usual_requests >
		       TELLING_PART * inquiry->all.usual_requests;
}

static void prune(struct request_inquiry *inquiry)
{
	for (int field = REQ_FIELDS - 1; field >= 0; field--)
		if (inquiry->search.signature.clauses[field].count && is_needless(inquiry, field))
			clause_set(&inquiry->search, field, (struct clause){});
}

static int ascending(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

/* A flood may take up only a part of the time, so it is timed by the middle half of its samples. */
static double haste_of(const struct request_inquiry *inquiry)
{
	double *times = must(calloc(inquiry->rows.count, sizeof(*times))), span_s;
	size_t count = 0;

	for (size_t i = 0; i < inquiry->rows.count; i++)
		if (!inquiry->search.points[i].misses && inquiry->search.points[i].suspect)
			times[count++] = inquiry->rows.items[i].sample->at_s;
	qsort(times, count, sizeof(*times), ascending);
	span_s = 2 * (times[count * 3 / 4] - times[count / 4]);
	free(times);
	/* A log may have whole seconds, and one page's parts come at once. */
	span_s = fmax(span_s, LEAST_SPAN_S);
	return 2 * span_s < inquiry->duration_s ? inquiry->duration_s / span_s : 1;
}

/* Takes out the largest excess that is left. False if that is too small to be a flood. */
static bool fit_flood(struct request_inquiry *inquiry, double aim, struct fitted_flood *flood)
{
	struct search *search = &inquiry->search;
	bool has_clause = false;

	narrow(inquiry, aim);
	prune(inquiry);
	for (int field = 0; field < REQ_FIELDS; field++)
		has_clause |= search->signature.clauses[field].count;
	*flood = (struct fitted_flood){ search->signature, sum_fitting(inquiry, ALL_FIELDS) };
	if (!has_clause || flood->sums.samples < LEAST_FLOOD_SAMPLES ||
	    excess_ms(flood->sums) < LEAST_PART_OF_EXCESS * excess_ms(inquiry->all) ||
	    usual_share(inquiry, flood->sums) > MOST_NAMED_SHARE)
		return false;
	flood->haste = haste_of(inquiry);
	flood->has_distinct_clients = sum_fitting(inquiry, CLIENT_FIELDS).usual_requests <=
				      DISTINCT_CLIENTS_PART * inquiry->all.usual_requests;
	for (size_t i = 0; i < search->count; i++) {
		if (search->points[i].misses)
			continue;
		search->points[i].suspect = 0;
		inquiry->is_taken[i] = true;
	}
	return true;
}

static struct request_sums sum_rest(const struct request_inquiry *inquiry)
{
	struct request_sums rest = {};

	for (size_t i = 0; i < inquiry->rows.count; i++)
		if (!inquiry->is_taken[i])
			add_row(&rest, &inquiry->rows.items[i]);
	return rest;
}

/* @rest is what no flood fits. In a crowd it grows too. */
static bool is_flood(const struct request_inquiry *inquiry, const struct fitted_flood *flood,
		     struct request_sums rest)
{
	const struct request_sums *all = &inquiry->all, *sums = &flood->sums;
	double growth, unseen;

	if (flood->haste * sums->requests < LEAST_FLOOD_PER_S &&
	    flood->haste * sums->ms < LEAST_BUSY * 1000)
		return false;
	if (inquiry->search.blind)
		return sums->ms > BLIND_PART * all->ms &&
		       sums->requests > BLIND_PART * all->requests;
	growth = fmax(rest.requests / rest.usual_requests, 1);
	unseen = UNSEEN_SAMPLES * all->usual_requests / (double)all->usual_samples;
	if (sums->requests < FLOOD_RATIO * growth * (sums->usual_requests + unseen))
		return false;
	return flood->has_distinct_clients || growth < SURGE_RATIO ||
	       rest.requests - rest.usual_requests < PARTS_OF_PAGE * sums->requests;
}

static bool are_heavy(const struct request_inquiry *inquiry, const struct fitted_flood *floods,
		      int count)
{
	double ms = 0;

	for (int i = 0; i < count; i++)
		ms += floods[i].haste * excess_ms(floods[i].sums);
	return ms * fmin(inquiry->costs.slowdown, MOST_CREDIT_FOR_SLOWDOWN) >=
	       LEAST_PART_OF_USUAL * inquiry->all.usual_ms;
}

/* Returns how many. */
static int fit_floods(struct request_inquiry *inquiry,
		      struct fitted_flood floods[MAX_REQUEST_FLOODS])
{
	int count = 0, kept = 0, most = inquiry->search.blind ? 1 : MAX_REQUEST_FLOODS;
	double aim = AIMED_USUAL_SHARE;
	struct request_sums rest;

	for (; count < most && fit_flood(inquiry, aim, &floods[count]); count++)
		aim = fmax(aim - usual_share(inquiry, floods[count].sums), 0);
	rest = sum_rest(inquiry);
	for (int i = 0; i < count; i++)
		if (is_flood(inquiry, &floods[i], rest))
			floods[kept++] = floods[i];
	return are_heavy(inquiry, floods, kept) ? kept : 0;
}

static void report(const struct request_inquiry *inquiry, const struct fitted_flood *floods,
		   int count, struct request_finding *finding)
{
	struct policy *policy = flood_policy_new();
	double safe_share = 0;

	for (const struct fitted_flood *it = floods; it < floods + count; it++) {
		struct request_flood *flood = &finding->floods[finding->count];
		double passed;
		char *text;

		flood->per_s = it->haste * it->sums.requests;
		flood->busy = it->haste * it->sums.ms / 1000;
		flood->flood_share = fmin(excess_ms(it->sums) / fabs(excess_ms(inquiry->all)), 1);
		flood->usual_share = usual_share(inquiry, it->sums);
		flood->is_safe = inquiry->all.usual_samples >= SAMPLES_TO_BE_SAFE &&
				 safe_share + flood->usual_share < MOST_USUAL_SHARE;
		if (flood->is_safe)
			safe_share += flood->usual_share;
		passed = fmax(2 * it->sums.usual_requests, LEAST_PASSED_PART * flood->per_s);
		flood_limit_add(policy, &inquiry->traits, &it->signature,
				fmin(passed, MOST_PASSED_PART * flood->per_s), flood);
		text = policy_format(policy);
		if (strlen(text) < sizeof(finding->policy)) {
			memcpy(finding->policy, text, strlen(text) + 1);
			finding->count++;
		}
		free(text);
		if (policy->limit_count > (int)finding->count)
			break;
	}
	policy_free(policy);
}

static void inquire(const struct request_traffic *now, const struct request_traffic *usual,
		    struct request_finding *finding)
{
	struct request_inquiry *inquiry = must(calloc(1, sizeof(*inquiry)));
	struct fitted_flood floods[MAX_REQUEST_FLOODS];
	size_t most = now->count + usual->count;

	inquiry->duration_s = now->duration_s;
	inquiry->search.blind = !finding->has_baseline;
	inquiry->rows.items = must(calloc(most, sizeof(*inquiry->rows.items)));
	inquiry->is_taken = must(calloc(most, sizeof(*inquiry->is_taken)));
	add_rows(&inquiry->rows, now, false);
	if (finding->has_baseline)
		add_rows(&inquiry->rows, usual, true);
	inquiry->costs = costs_estimate(&inquiry->rows);
	for_each_row(it, &inquiry->rows) add_row(&inquiry->all, it);
	traits_find(&inquiry->rows, &inquiry->traits);
	add_points(inquiry);

	finding->is_timed = inquiry->costs.is_timed;
	report(inquiry, floods, fit_floods(inquiry, floods), finding);
	free(inquiry->search.points);
	free(inquiry->is_taken);
	free(inquiry->rows.items);
	free(inquiry);
}

struct plain_load {
	double per_s, ms_per_s, troubled_per_s;
};

static struct plain_load load_of(struct request_traffic *traffic)
{
	struct plain_load load = {};

	request_traffic_settle(traffic);
	for (size_t i = 0; traffic->duration_s > 0 && i < traffic->count; i++) {
		const struct request_sample *it = &traffic->items[i];
		double per_s = it->weight / traffic->duration_s;

		load.per_s += per_s;
		load.ms_per_s += per_s * request_counted_ms(it->ms);
		if (it->has_failed || it->ms >= SLOW_MS)
			load.troubled_per_s += per_s;
	}
	return load;
}

bool request_traffic_exceeds(struct request_traffic *now, struct request_traffic *usual)
{
	struct plain_load high = load_of(now), low = load_of(usual);

	return high.per_s > ELEVATED_RATIO * low.per_s ||
	       high.ms_per_s > ELEVATED_RATIO * low.ms_per_s;
}

void request_floods_find(struct request_traffic *now, struct request_traffic *usual,
			 bool is_strained, struct request_finding *finding)
{
	struct plain_load load = load_of(now);
	double rest;

	*finding = (struct request_finding){ load.per_s, load_of(usual).per_s };
	finding->has_baseline = usual->count >= LEAST_USUAL_SAMPLES && finding->usual_per_s > 0;
	is_strained |= load.troubled_per_s > STRAINED_PART * load.per_s;
	if (now->count < LEAST_FLOOD_SAMPLES || !(load.per_s > 0))
		return;
	if (is_strained || (finding->has_baseline && request_traffic_exceeds(now, usual)))
		inquire(now, usual, finding);
	rest = finding->per_s;
	for (__u32 i = 0; i < finding->count; i++)
		rest -= finding->floods[i].per_s;
	if (finding->has_baseline && rest > SURGE_RATIO * finding->usual_per_s + LEAST_FLOOD_PER_S)
		finding->surge_per_s = rest;
	request_finding_sanitise(finding);
}

static void sanitise_number(double *number)
{
	if (!(*number >= 0 && isfinite(*number)))
		*number = 0;
}

void request_finding_sanitise(struct request_finding *finding)
{
	finding->count = MIN(finding->count, MAX_REQUEST_FLOODS);
	finding->policy[sizeof(finding->policy) - 1] = '\0';
	sanitise_number(&finding->per_s);
	sanitise_number(&finding->usual_per_s);
	sanitise_number(&finding->surge_per_s);
	for (struct request_flood *it = finding->floods; it < finding->floods + finding->count;
	     it++) {
		uint8_t *text = (uint8_t *)it->description, *invalid;
		struct error harmless;

		text[sizeof(it->description) - 1] = '\0';
		invalid = (uint8_t *)u8_check(text, strlen(it->description));
		if (invalid)
			*invalid = '\0';
		error_write(&harmless, NULL, "%s", it->description);
		snprintf(it->description, sizeof(it->description), "%.*s",
			 (int)sizeof(it->description) - 1, harmless.text);
		sanitise_number(&it->per_s);
		sanitise_number(&it->busy);
		sanitise_number(&it->flood_share);
		sanitise_number(&it->usual_share);
	}
}

struct policy *request_finding_policy(const struct request_finding *finding)
{
	struct policy *policy = NULL;
	struct error ignored; /* only a worker that has been subverted sends such text */

	if (finding->count)
		policy_parse(finding->policy, strlen(finding->policy), "", "/", &policy, &ignored);
	if (policy && policy->limit_count != (int)finding->count) {
		policy_free(policy);
		return NULL;
	}
	return policy;
}
