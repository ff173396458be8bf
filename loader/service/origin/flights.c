#include "service/origin/flights.h"

#include <math.h>

#include "base/util.h"

/* A kind that nothing is known of may cost this much, and so few of them go at once. */
#define UNKNOWN_COST_S 1.0
/* What takes longer is taken for a long poll or an export. */
#define LONG_S 5.0
#define LINGERING_PARKS_S 0.3
/* One that nothing has overtaken counts for LONG_S, or for so many times its cost. */
#define LEASE_COSTS 3

/* An answer is prompt, and a flight not yet overdue, up to so many times its cost and so long. */
#define PROMPT_COSTS 2
#define PROMPT_S 0.1
#define OVERDUE_FLIGHTS 2
#define UNHINDERED_COSTS 1.2
#define UNHINDERED_S 0.005
#define FAR_SLOWER_S 1.0
/* A log whose lines come later than this is buffered, and its silence says nothing. */
#define TIMELY_LOG_S 0.3
/* A request may have waited for this much of the work that seemed to have workers of its own. */
#define QUEUE_MARGIN 0.5

/* A request is cheap if so many cost no more than a usual one. */
#define CHEAP_IN_USUAL 16
/*
 * They have a window of their own, in case they are not: this, and what a tick has answered. It is
 * closed for a while once they have filled it and been slow.
 */
#define CHEAP_WINDOW 32
#define CHEAP_CLOSED_S 60
/* nginx may take a tenth of a second to report a static file. */
#define SLOW_CHEAP_S 0.25
/* Web servers count whole milliseconds. */
#define RESOLUTION_S 0.0005
/* Most origins work on so many at once. With no other sign, their times are taken as costs. */
#define FEW_IN_FLIGHT 3

#define STATUS_CLIENT_LEFT 499

void flights_init(struct flights *flights, struct origin_memory *memory)
{
	flights->memory = memory;
	/* The tickets of an earlier worker may still come. */
	flights->serial = randombytes_random();
	for (int state = 0; state < ENTRY_STATES; state++)
		TAILQ_INIT(&flights->lists[state]);
}

static double work_of(const struct entry *entry)
{
	double cost_s = fmax(entry->estimate.cost_s, RESOLUTION_S);

	return entry->estimate.is_known ? cost_s : fmax(cost_s, UNKNOWN_COST_S);
}

static void count(struct flights *flights, const struct entry *entry, int sign)
{
	struct flight_load *load = &flights->loads[entry->state];

	load->count += sign;
	load->work_s = load->count ? load->work_s + sign * work_of(entry) : 0;
	if (entry->is_forced && entry->state != ENTRY_PARKED)
		flights->forced_work_s += sign * entry_cost_s(entry);
}

static void enlist(struct flights *flights, struct entry *entry, enum entry_state state)
{
	entry->state = state;
	TAILQ_INSERT_TAIL(&flights->lists[state], entry, link);
	count(flights, entry, 1);
}

static void unlist(struct flights *flights, struct entry *entry)
{
	TAILQ_REMOVE(&flights->lists[entry->state], entry, link);
	count(flights, entry, -1);
}

static void move(struct flights *flights, struct entry *entry, enum entry_state state)
{
	unlist(flights, entry);
	enlist(flights, entry, state);
}

void flights_free_entry(struct flights *flights, struct entry *entry)
{
	entry->state = ENTRY_FREE;
	entry->ticket = 0;
	TAILQ_INSERT_HEAD(&flights->lists[ENTRY_FREE], entry, link);
}

static struct entry *oldest_flight(struct flights *flights)
{
	enum entry_state state = ENTRY_PARKED;

	while (TAILQ_EMPTY(&flights->lists[state]))
		state--;
	return TAILQ_FIRST(&flights->lists[state]);
}

struct entry *flights_take_entry(struct flights *flights)
{
	struct entry *entry = TAILQ_FIRST(&flights->lists[ENTRY_FREE]);

	if (entry) {
		TAILQ_REMOVE(&flights->lists[ENTRY_FREE], entry, link);
	} else if (flights->used < MAX_ENTRIES) {
		entry = &flights->entries[flights->used++];
	} else {
		entry = oldest_flight(flights);
		unlist(flights, entry);
	}
	*entry = (struct entry){ .ticket = ++flights->serial * MAX_ENTRIES +
					   (entry - flights->entries) };
	return entry;
}

struct entry *flights_find(struct flights *flights, __u64 ticket)
{
	struct entry *entry = &flights->entries[ticket % MAX_ENTRIES];

	return ticket && entry->ticket == ticket ? entry : NULL;
}

bool flights_is_cheap(const struct flights *flights, const struct entry *entry)
{
	double usual_s = capacity_usual_s(&flights->memory->capacity);

	return entry->estimate.reach == 0 || CHEAP_IN_USUAL * entry_cost_s(entry) < usual_s;
}

bool flights_have_cheap_room(const struct flights *flights, double now_s)
{
	return now_s > flights->cheap_opens_s &&
	       flights->loads[ENTRY_CHEAP].count <
		       CHEAP_WINDOW + MAX(flights->cheap_answers, flights->last_cheap_answers);
}

static bool is_long(const struct entry *entry)
{
	return entry->estimate.lingers || entry->estimate.cost_s > LONG_S;
}

bool entry_is_steady(const struct entry *entry)
{
	return entry->estimate.is_known && !entry->has_body && !is_long(entry);
}

/* While the origin is well, long polls and slow uploads keep no page waiting. */
struct flight_load flights_load(const struct flights *flights, const struct entry *entry)
{
	struct flight_load load = flights->loads[ENTRY_STEADY];

	load.count += flights->slow_cheap;
	load.work_s += flights->slow_cheap * UNKNOWN_COST_S;
	if (!entry_is_steady(entry) || flights->memory->condition.state != ORIGIN_WELL) {
		load.count += flights->loads[ENTRY_UNSURE].count;
		load.work_s += flights->loads[ENTRY_UNSURE].work_s;
	}
	return load;
}

void flights_start(struct flights *flights, struct entry *entry, bool is_cheap, double now_s)
{
	struct flight_load ahead = flights_load(flights, entry);

	entry->began_s = now_s;
	entry->load = ahead.count + 1;
	entry->ahead_s = ahead.work_s;
	entry->was_calm = flights->memory->condition.onset_s == 0;
	if (is_cheap) {
		entry->load += flights->loads[ENTRY_CHEAP].count;
		enlist(flights, entry, ENTRY_CHEAP);
	} else {
		enlist(flights, entry, entry_is_steady(entry) ? ENTRY_STEADY : ENTRY_UNSURE);
	}
}

static double prompt_within_s(double cost_s)
{
	return PROMPT_COSTS * cost_s + PROMPT_S;
}

static enum queueing queueing_of(const struct flights *flights, const struct entry *entry,
				 double now_s)
{
	const struct origin_memory *memory = flights->memory;

	/* If shedding does not make it faster, then this is what requests cost now. */
	if (memory->condition.state == ORIGIN_FAILING ||
	    capacity_had_idle_worker(&memory->capacity, entry->load))
		return QUEUED_NOT;
	if (memory->condition.state != ORIGIN_WELL)
		return QUEUED_MAYBE;
	if (entry->load <= FEW_IN_FLIGHT)
		return QUEUED_UNLIKELY;
	/* A cost that has settled can only creep, but a young one would take the queue in at once.
	 */
	if (entry->was_calm && memory->condition.onset_s == 0 &&
	    (entry->estimate.is_settled || !capacity_is_queueing(&memory->capacity, now_s)))
		return QUEUED_UNLIKELY;
	return QUEUED_MAYBE;
}

/*
 * For one that may have queued. A known cost stands unless no queue can account for the time.
 * Otherwise the requests in flight are taken to be alike, as those of a flood are.
 */
static double likeliest_cost_s(const struct flights *flights, const struct entry *entry,
			       double latency_s)
{
	double unserved = 1 - capacity_workers(&flights->memory->capacity) / entry->load;
	double alike_s = latency_s * (1 - fmax(unserved, 0));
	double queued_s = (fmax(unserved, 0) + QUEUE_MARGIN) * entry->ahead_s /
			  capacity_workers(&flights->memory->capacity);

	if (!entry->estimate.is_measured)
		return alike_s;
	return fmax(latency_s - queued_s, fmin(entry->estimate.cost_s, latency_s));
}

/* Costs are learnt under strain too, so they soon excuse an origin that is slow for all. */
static bool is_far_slower_than_usual(const struct origin_memory *memory, double latency_s)
{
	return memory->condition.state == ORIGIN_STRAINED &&
	       latency_s > PROMPT_COSTS * capacity_usual_s(&memory->capacity) + FAR_SLOWER_S;
}

/*
 * Whether a request that came after @since_s was answered as if this one were not there. An origin
 * that shares its cores answers those before a costly one too, but more slowly, so that proves
 * nothing of a new kind.
 */
static bool hinders_nobody(const struct flights *flights, const struct entry *entry, double since_s)
{
	return (entry->estimate.lingers ? flights->prompt_s : flights->unhindered_s) > since_s;
}

static void learn_from_success(struct flights *flights, struct entry *entry, double latency_s,
			       double now_s)
{
	struct origin_memory *memory = flights->memory;
	struct kind_sample sample = {
		.reached = true,
		.lingered =
			latency_s > LONG_S && hinders_nobody(flights, entry, now_s - latency_s / 2),
		.latency_s = latency_s,
		.queueing = queueing_of(flights, entry, now_s),
	};
	bool counted = entry->state == ENTRY_STEADY || entry->state == ENTRY_UNSURE;
	bool is_prompt;
	double cost_s;

	if (sample.queueing == QUEUED_MAYBE)
		sample.latency_s = likeliest_cost_s(flights, entry, latency_s);
	kinds_learn(&memory->kinds, &entry->names, sample, now_s);
	if (entry->state == ENTRY_CHEAP) {
		if (latency_s > SLOW_CHEAP_S && entry->load > CHEAP_WINDOW / 2)
			flights->cheap_opens_s = now_s + CHEAP_CLOSED_S;
		return;
	}
	cost_s = kinds_estimate(&memory->kinds, &entry->names, latency_s).cost_s;
	is_prompt = latency_s <= prompt_within_s(cost_s);
	if (is_prompt && !is_far_slower_than_usual(memory, latency_s))
		condition_note_answer(&memory->condition, ANSWER_PROMPT, now_s);
	else
		condition_note_answer(&memory->condition, ANSWER_LATE, now_s);
	if (is_prompt) {
		flights->prompt_s = fmax(flights->prompt_s, entry->began_s);
		if (latency_s <= UNHINDERED_COSTS * cost_s + UNHINDERED_S &&
		    !capacity_is_queueing(&memory->capacity, now_s))
			flights->unhindered_s = fmax(flights->unhindered_s, entry->began_s);
		kinds_note_prompt(&memory->kinds, &entry->names, entry->began_s);
	}
	if (!counted || is_long(entry))
		return;
	flights->last_was_prompt = is_prompt;
	capacity_learn(&memory->capacity, entry->load, cost_s, latency_s, now_s);
	if (entry->was_calm && memory->condition.onset_s == 0 &&
	    memory->condition.state == ORIGIN_WELL)
		capacity_learn_usual(&memory->capacity, cost_s);
}

/*
 * The web server's own error, as for a wrong password, says nothing of the URL. Nor does a
 * redirect, which may be from http:// to the same URL at https://.
 */
static bool is_static_answer(int status)
{
	return status / 100 == 2 || status == 304 || status == 404;
}

void flights_end(struct flights *flights, struct entry *entry, struct origin_answer answer,
		 double now_s)
{
	struct origin_memory *memory = flights->memory;

	flights->cheap_answers += entry->state == ENTRY_CHEAP || answer.upstream_ms < 0;
	if (entry->is_logged)
		flights->log_is_timely =
			now_s - entry->began_s < answer.upstream_ms / 1000.0 + TIMELY_LOG_S;
	if (answer.upstream_ms < 0) {
		if (is_static_answer(answer.status))
			kinds_learn(&memory->kinds, &entry->names, (struct kind_sample){}, now_s);
	} else if (answer.status == STATUS_CLIENT_LEFT) {
		entry->is_abandoned = true;
		if (entry->state != ENTRY_PARKED)
			return;
	} else if (answer.status >= 500) {
		bool is_own = answer.status != 502 && answer.status != 504;

		flights->errors++;
		condition_note_answer(&memory->condition, is_own ? ANSWER_ERROR : ANSWER_NONE,
				      now_s);
	} else {
		learn_from_success(flights, entry, answer.upstream_ms / 1000.0 + RESOLUTION_S,
				   now_s);
	}
	unlist(flights, entry);
	flights_free_entry(flights, entry);
}

/* Another kind may be served by another backend, so only its own can overtake a steady flight. */
static bool is_overtaken(const struct flights *flights, const struct entry *entry)
{
	if (!hinders_nobody(flights, entry, entry->began_s))
		return false;
	return entry->state != ENTRY_STEADY || entry->is_abandoned ||
	       kinds_overtaken(&flights->memory->kinds, &entry->names, entry->began_s);
}

static bool is_due_to_park(const struct flights *flights, const struct entry *entry, double age_s)
{
	double cost_s = entry->is_abandoned ? work_of(entry) : entry->estimate.cost_s;

	if (age_s > fmax(LONG_S, LEASE_COSTS * fmin(cost_s, LONG_S)))
		return true;
	return age_s > (is_long(entry) ? LINGERING_PARKS_S : prompt_within_s(cost_s)) &&
	       is_overtaken(flights, entry);
}

/* A page is no long poll, even if it is the first of its kind. */
static bool is_overdue(const struct flights *flights, const struct entry *entry, double age_s)
{
	if (flights->prompt_s > entry->began_s || (entry->is_logged && !flights->log_is_timely))
		return false;
	if (entry->is_logged)
		age_s -= TIMELY_LOG_S;
	if (entry->state == ENTRY_STEADY)
		return age_s > prompt_within_s(entry->estimate.cost_s);
	if (entry->is_abandoned || (entry->claim.opens_page && !entry->has_body && !is_long(entry)))
		return age_s > work_of(entry) + PROMPT_S;
	return false;
}

bool flights_tick(struct flights *flights, double now_s)
{
	int overdue = 0;

	flights->last_cheap_answers = flights->cheap_answers;
	flights->cheap_answers = flights->slow_cheap = 0;
	for (enum entry_state state = ENTRY_STEADY; state < ENTRY_PARKED; state++) {
		struct entry *entry = TAILQ_FIRST(&flights->lists[state]), *next;

		for (; entry && now_s - entry->began_s > PROMPT_S; entry = next) {
			double age_s = now_s - entry->began_s;

			next = TAILQ_NEXT(entry, link);
			if (is_due_to_park(flights, entry, age_s)) {
				move(flights, entry, ENTRY_PARKED);
				continue;
			}
			overdue += is_overdue(flights, entry, age_s);
			flights->slow_cheap += state == ENTRY_CHEAP && age_s > SLOW_CHEAP_S;
		}
	}
	return overdue >= OVERDUE_FLIGHTS;
}
