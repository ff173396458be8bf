#include "flood/requests/floods.h"

#include <math.h>

#include "base/util.h"
#include "flood/fit.h"
#include "flood/requests/narrow.h"

#define LEAST_USUAL_SAMPLES 30
/* Fewer cannot show that a limit fits under a hundredth of them. */
#define SAMPLES_TO_BE_SAFE 100
#define ELEVATED_RATIO 1.5
#define SURGE_RATIO 2

/* A flood has this part of the excess. */
#define LEAST_PART_OF_EXCESS 0.08
/* With long lists, any excess has a part that the baseline happens to lack. */
#define LEAST_PART_IF_BRITTLE 0.35
/* It has so many requests a second, or asks for so many seconds of the origin's time in each. */
#define LEAST_FLOOD_PER_S 20
#define LEAST_BUSY 0.25
/* Or else this part of all requests fail or are slow. */
#define HARMED_PART 0.05
/* And so much in all, which a few visitors who come together do not. */
#define LEAST_FLOOD_REQUESTS 200
#define LEAST_WORK_S 4
/* A log may have whole seconds, and one page's parts come at once, so no flood is shorter. */
#define LEAST_SPAN_S 10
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

struct fitted_flood {
	struct signature signature;
	struct request_sums sums;
	double haste; /* how much higher its rate is while it lasts, than on the whole */
	bool has_distinct_clients;
};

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
	for_each_row(it, &inquiry->rows) {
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
	span_s = fmax(span_s, LEAST_SPAN_S);
	return 2 * span_s < inquiry->duration_s ? inquiry->duration_s / span_s : 1;
}

/* Takes out the largest excess that is left. False if that is too small to be a flood. */
static bool fit_flood(struct request_inquiry *inquiry, double aim, struct fitted_flood *flood)
{
	struct search *search = &inquiry->search;
	double least_part = LEAST_PART_OF_EXCESS;
	bool has_clause = false;

	inquiry_narrow(inquiry, aim);
	for (int field = 0; field < REQ_FIELDS; field++) {
		has_clause |= search->signature.clauses[field].count;
		if (is_brittle(inquiry, field))
			least_part = LEAST_PART_IF_BRITTLE;
	}
	*flood = (struct fitted_flood){ search->signature, sum_fitting(inquiry, ALL_FIELDS) };
	if (!has_clause || flood->sums.samples < LEAST_FLOOD_SAMPLES ||
	    excess_ms(flood->sums) < least_part * excess_ms(inquiry->all) ||
	    usual_share(inquiry, flood->sums) > MOST_NAMED_SHARE)
		return false;
	flood->haste = haste_of(inquiry);
	flood->has_distinct_clients = sum_fitting(inquiry, CLIENT_FIELDS).usual_requests <=
				      DISTINCT_CLIENTS_PART * inquiry->all.usual_requests;
	for (size_t i = 0; i < search->count; i++) {
		if (search->points[i].misses)
			continue;
		search->points[i].suspect = 0;
		inquiry->rows.items[i].is_taken = true;
	}
	return true;
}

/*
 * How many times the traffic that no flood fits has grown, as it does in a crowd. A torrent of one
 * cheap file raises neither the time nor most kinds, and so cannot pass a flood off as a crowd.
 */
static double growth_of_rest(const struct request_inquiry *inquiry)
{
	struct request_sums rest = {};

	for_each_row(it, &inquiry->rows)
		if (!it->is_taken)
			sums_add(&rest, it);
	if (!rest.usual_samples)
		return 1;
	return fmax(kinds_growth(&inquiry->rows),
		    fmin(rest.requests / rest.usual_requests, rest.ms / rest.usual_ms));
}

static bool is_large(const struct request_inquiry *inquiry, const struct fitted_flood *flood)
{
	double busy = flood->sums.ms * inquiry->costs.slowdown / 1000;
	double requests = flood->sums.requests;

	if (flood->haste * requests >= LEAST_FLOOD_PER_S &&
	    inquiry->duration_s * requests >= LEAST_FLOOD_REQUESTS)
		return true;
	return (flood->haste * busy >= LEAST_BUSY || inquiry->does_harm) &&
	       inquiry->duration_s * busy >= LEAST_WORK_S;
}

static bool is_flood(const struct request_inquiry *inquiry, const struct fitted_flood *flood,
		     double growth)
{
	const struct request_sums *all = &inquiry->all, *sums = &flood->sums;
	double unseen;

	if (inquiry->search.blind)
		return sums->ms > BLIND_PART * all->ms &&
		       sums->requests > BLIND_PART * all->requests;
	unseen = UNSEEN_SAMPLES * all->usual_requests / (double)all->usual_samples;
	if (sums->requests < FLOOD_RATIO * growth * (sums->usual_requests + unseen))
		return false;
	return flood->has_distinct_clients || growth < SURGE_RATIO ||
	       (growth - 1) * all->usual_requests < PARTS_OF_PAGE * sums->requests;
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
	double aim = AIMED_USUAL_SHARE, growth;

	for (; count < most && fit_flood(inquiry, aim, &floods[count]); count++)
		aim = fmax(aim - usual_share(inquiry, floods[count].sums), 0);
	growth = growth_of_rest(inquiry);
	for (int i = 0; i < count; i++)
		if (is_large(inquiry, &floods[i]) && is_flood(inquiry, &floods[i], growth))
			floods[kept++] = floods[i];
	return are_heavy(inquiry, floods, kept) ? kept : 0;
}

/* Each further value in a list was chosen from many, and may be one that the baseline just missed.
 */
static double share_at_worst(const struct request_inquiry *inquiry,
			     const struct fitted_flood *flood)
{
	int further = 0;

	for (int field = 0; field < REQ_FIELDS; field++)
		further += MAX(clause_values(&flood->signature, field) - 1, 0);
	return usual_share(inquiry, flood->sums) + further / (double)inquiry->all.usual_samples;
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
		flood->time_share = it->sums.ms / inquiry->all.ms;
		flood->flood_share = fmin(excess_ms(it->sums) / fabs(excess_ms(inquiry->all)), 1);
		flood->usual_share = usual_share(inquiry, it->sums);
		flood->is_safe = inquiry->all.usual_samples >= SAMPLES_TO_BE_SAFE &&
				 safe_share + share_at_worst(inquiry, it) < MOST_USUAL_SHARE;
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
		    bool does_harm, struct request_finding *finding)
{
	struct request_inquiry *inquiry = must(calloc(1, sizeof(*inquiry)));
	struct fitted_flood floods[MAX_REQUEST_FLOODS];
	size_t most = now->count + usual->count;

	inquiry->duration_s = now->duration_s;
	inquiry->does_harm = does_harm;
	inquiry->search.blind = !finding->has_baseline;
	inquiry->rows.items = must(calloc(most, sizeof(*inquiry->rows.items)));
	add_rows(&inquiry->rows, now, false);
	if (finding->has_baseline)
		add_rows(&inquiry->rows, usual, true);
	inquiry->costs = costs_estimate(&inquiry->rows);
	for_each_row(it, &inquiry->rows)
		sums_add(&inquiry->all, it);
	traits_find(&inquiry->rows, &inquiry->traits);
	add_points(inquiry);

	finding->is_timed = inquiry->costs.is_timed;
	report(inquiry, floods, fit_floods(inquiry, floods), finding);
	free(inquiry->search.points);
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
		load.ms_per_s += per_s * counted_ms(it->ms, slice_of(it->path));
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
		inquire(now, usual, is_strained || load.troubled_per_s > HARMED_PART * load.per_s,
			finding);
	rest = finding->per_s;
	for (__u32 i = 0; i < finding->count; i++)
		rest -= finding->floods[i].per_s;
	if (finding->has_baseline && rest > SURGE_RATIO * finding->usual_per_s + LEAST_FLOOD_PER_S)
		finding->surge_per_s = rest;
	request_finding_sanitise(finding);
}
