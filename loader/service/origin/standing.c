#include "service/origin/standing.h"

#include <math.h>

#include "base/util.h"

/* One client's share of the origin. A regular may also go on to twice what it used before. */
#define CLIENT_SHARE 0.25
#define REGULAR_GROWTH 2
/* A network counts as so many clients. */
#define CLIENTS_IN_NETWORK 16
/* Past usage counts for less than the request in hand, so that a reader is not behind each bot. */
#define USAGE_WEIGHT 0.125

/* These three are multiples of the usual cost. */
#define COSTLY 2
#define VISIT_USAGE 8
#define LEAST_SHARE 16
#define VISIT_S 300
#define PAGE_LOADS_S 15
/* A flood began a moment before the first request had to wait. */
#define ONSET_MARGIN_S 0.5

/* Shares of the origin: for all clients with no browser, and for each use even beyond that. */
#define MACHINE_SHARE 0.25
#define MACHINE_USE_SHARE 0.08

/* What the accounts of a claim come to. */
struct client_record {
	double own_usage_s, network_usage_s, well_usage_s;
	double page_s, visit_s; /* by any account; by its pass */
	bool is_regular;
};

/* One that came with the flood must not be a regular in the next either. */
static bool is_regular(struct account *account, const struct circumstances *at)
{
	if (account->regular_since_s == 0)
		return false;
	if (at->onset_s == 0 || account->regular_since_s < at->onset_s - ONSET_MARGIN_S)
		return true;
	if (!at->is_well)
		account->regular_since_s = 0;
	return false;
}

static void add_account(struct client_record *record, struct account *account,
			const struct circumstances *at)
{
	if (!account)
		return;
	record->own_usage_s = fmax(record->own_usage_s, account->usage_s);
	record->page_s = fmax(record->page_s, account->page_s);
	if (is_regular(account, at)) {
		record->is_regular = true;
		record->well_usage_s = fmax(record->well_usage_s, account->well_usage_s);
	}
}

static struct client_record read_record(struct accounts *accounts, const struct claim *claim,
					const struct circumstances *at)
{
	struct account *account;
	struct client_record record = {};

	if (claim->crawler) {
		add_account(&record, accounts_find(accounts, claim->crawler, at->now_s), at);
		return record;
	}
	add_account(&record, accounts_find(accounts, claim->address, at->now_s), at);
	account = claim->pass ? accounts_find(accounts, claim->pass, at->now_s) : NULL;
	add_account(&record, account, at);
	if (account)
		record.visit_s = account->page_s;
	account = accounts_find(accounts, claim->network, at->now_s);
	if (account)
		record.network_usage_s = account->usage_s / CLIENTS_IN_NETWORK;
	return record;
}

static void fade_machines(struct standings *standings, double now_s)
{
	double kept = exp((standings->machine_used_s - now_s) / USAGE_FADE_S);

	for (int use = 0; use < MACHINE_USES; use++)
		standings->machine_usage_s[use] *= kept;
	standings->machine_used_s = now_s;
}

static bool has_machine_budget(struct standings *standings, enum machine_use use,
			       const struct circumstances *at)
{
	double whole_s = at->workers * USAGE_FADE_S, sum_s = 0;

	fade_machines(standings, at->now_s);
	for (int i = 0; i < MACHINE_USES; i++)
		sum_s += standings->machine_usage_s[i];
	return sum_s < MACHINE_SHARE * whole_s ||
	       standings->machine_usage_s[use] < MACHINE_USE_SHARE * whole_s;
}

static bool is_within(double then_s, double span_s, const struct circumstances *at)
{
	return then_s > 0 && at->now_s - then_s < span_s;
}

static bool finishes_page(const struct claim *claim, const struct client_record *record,
			  const struct circumstances *at)
{
	return claim->follows_page && is_within(record->page_s, PAGE_LOADS_S, at);
}

static bool is_costly(double cost_s, const struct circumstances *at)
{
	return at->usual_s > 0 && cost_s > COSTLY * at->usual_s;
}

static enum standing standing_of(struct standings *standings, const struct claim *claim,
				 const struct client_record *record, double cost_s,
				 const struct circumstances *at)
{
	double share_s = fmax(CLIENT_SHARE * at->workers * USAGE_FADE_S, LEAST_SHARE * at->usual_s);
	bool is_light = record->own_usage_s <= VISIT_USAGE * at->usual_s;

	if (claim->has_share)
		return STANDING_SHARE;
	if (record->own_usage_s > fmax(share_s, REGULAR_GROWTH * record->well_usage_s))
		return STANDING_HEAVY;
	if (record->is_regular || claim->crawler)
		return STANDING_REGULAR;
	/* A signature may fit a few honest clients, and a pass still puts those before the flood.
	 */
	if (claim->fits_flood)
		return claim->pass ? STANDING_COSTLY : STANDING_HEAVY;
	if (claim->machine && is_light && has_machine_budget(standings, claim->machine, at))
		return STANDING_MACHINE;
	if (!claim->pass && !finishes_page(claim, record, at))
		return STANDING_STRANGER;
	if (is_costly(cost_s, at))
		return STANDING_COSTLY;
	if (is_light && is_within(record->visit_s, VISIT_S, at))
		return STANDING_VISITOR;
	return STANDING_NEWCOMER;
}

/* The usual request of a client with no past is in the middle of a step, with a few before it. */
static int step_of(double score_s, double usual_s)
{
	const int usual_step = 4;

	if (usual_s == 0 || score_s == 0)
		return usual_step;
	return (int)fmax(0,
			 fmin(round(log2(score_s / usual_s)) + usual_step, STEPS_IN_STANDING - 1));
}

struct rank standing_rank(struct standings *standings, const struct claim *claim, double cost_s,
			  const struct circumstances *at)
{
	struct client_record record = read_record(&standings->accounts, claim, at);
	enum standing standing = standing_of(standings, claim, &record, cost_s, at);
	double score_s = cost_s + USAGE_WEIGHT * fmax(record.own_usage_s, record.network_usage_s);

	return (struct rank){
		standing,
		(int)standing * STEPS_IN_STANDING + step_of(score_s, at->usual_s),
		standing <= STANDING_VISITOR || finishes_page(claim, &record, at),
		is_costly(cost_s, at),
	};
}

static struct account *open_account(struct standings *standings, __u64 name,
				    const struct circumstances *at)
{
	return accounts_open(&standings->accounts, name, at->onset_s > 0, at->now_s);
}

static void charge(struct account *account, double cost_s)
{
	if (account)
		account->usage_s += (float)cost_s;
}

/* An address gets no account until it is admitted, so a swarm that is shed takes no memory. */
void standing_note_asked(struct standings *standings, const struct claim *claim,
			 enum standing standing, double cost_s, const struct circumstances *at)
{
	if (claim->crawler) {
		/* One that asks for more than its share still gets that. */
		if (standing != STANDING_HEAVY)
			charge(open_account(standings, claim->crawler, at), cost_s);
		return;
	}
	charge(accounts_find(&standings->accounts, claim->address, at->now_s), cost_s);
	charge(accounts_find(&standings->accounts, claim->network, at->now_s), cost_s);
	if (claim->pass)
		charge(open_account(standings, claim->pass, at), cost_s);
	if (standing == STANDING_MACHINE) {
		fade_machines(standings, at->now_s);
		standings->machine_usage_s[claim->machine] += cost_s;
	}
}

static void note_served(struct account *account, bool opens_page, const struct circumstances *at)
{
	if (opens_page)
		account->page_s = at->now_s;
	if (at->is_well && account->regular_since_s == 0)
		account->regular_since_s = at->now_s;
	if (at->onset_s == 0 && !at->is_queueing)
		account->well_usage_s = account->usage_s;
}

/* For one that may have had no account when it asked. */
static struct account *open_charged(struct standings *standings, __u64 name, double cost_s,
				    const struct circumstances *at)
{
	struct account *account = open_account(standings, name, at);

	account->usage_s = fmaxf(account->usage_s, (float)cost_s);
	return account;
}

void standing_note_admitted(struct standings *standings, const struct claim *claim, double cost_s,
			    const struct circumstances *at)
{
	if (claim->crawler) {
		note_served(open_account(standings, claim->crawler, at), false, at);
		return;
	}
	note_served(open_charged(standings, claim->address, cost_s, at), claim->opens_page, at);
	open_charged(standings, claim->network, cost_s, at);
	if (claim->pass)
		note_served(open_account(standings, claim->pass, at), !claim->follows_page, at);
}

void standing_note_static(struct standings *standings, const struct claim *claim,
			  const struct circumstances *at)
{
	if (at->is_well || claim->opens_page)
		note_served(open_account(standings, claim->address, at), claim->opens_page, at);
}
