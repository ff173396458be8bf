#include "service/origin/origin.h"

#include <math.h>

#include "base/util.h"
#include "service/origin/waiting.h"

/* One in so many static requests is reported, in case it has ceased to be static. */
#define STATIC_SAMPLING 16

/* How long a request waits under strain. One with no pass does better to solve the challenge. */
#define PATIENT_WAIT_S 10.0
#define USUAL_WAIT_S 2.0
#define STRANGER_WAIT_S 0.4
/*
 * Each that waits holds a connection of the web server. Under strain, only so many do, or as many
 * as are served in USUAL_WAIT_S.
 */
#define STRAINED_WAITING 256
/* One that cannot wait at the gate may queue at the origin, for this much of its wait. */
#define QUEUED_PART_OF_WAIT 0.4
#define MAX_QUEUED_S 1.5
#define ONE_PAGE_S 3.0
#define BURST_S 0.5

struct origin {
	struct origin_memory *memory;
	bool observes;
	unsigned int statics;
	struct waiting waiting;
	bool lacked_room; /* since the last tick */
	int most_waited;  /* at once, since none did */
	double grew_s;	  /* when that last rose */
	__u32 served, shed;
	struct flights flights;
};

const size_t origin_memory_bytes = sizeof(struct origin_memory);

struct origin *origin_new(void *memory, bool observes)
{
	struct origin *origin = must(calloc(1, sizeof(*origin)));

	origin->memory = memory;
	origin->observes = observes;
	if (!origin->memory->has_secret)
		crypto_shorthash_keygen(origin->memory->kinds.secret);
	origin->memory->has_secret = true;
	waiting_init(&origin->waiting);
	flights_init(&origin->flights, memory);
	return origin;
}

void origin_free(struct origin *origin)
{
	free(origin);
}

__u64 origin_name(const struct origin *origin, __u64 first, __u64 second)
{
	const __u64 words[] = { first, second };
	__u64 hash;

	crypto_shorthash((__u8 *)&hash, (const __u8 *)words, sizeof(words),
			 origin->memory->kinds.secret);
	return hash | 1ULL << 32;
}

enum origin_state origin_state(const struct origin *origin)
{
	return origin->memory->condition.state;
}

bool origin_is_pressed(const struct origin *origin)
{
	return origin->memory->condition.onset_s > 0;
}

static bool is_strained(const struct origin *origin)
{
	return origin_state(origin) == ORIGIN_STRAINED;
}

static struct circumstances circumstances_of(const struct origin *origin, double now_s)
{
	const struct origin_memory *memory = origin->memory;

	return (struct circumstances){ now_s,
				       capacity_workers(&memory->capacity),
				       capacity_usual_s(&memory->capacity),
				       memory->condition.onset_s,
				       memory->condition.state == ORIGIN_WELL,
				       capacity_is_queueing(&memory->capacity, now_s) };
}

static enum window window_of(const struct origin *origin, const struct entry *entry)
{
	static const enum window windows[STANDINGS] = {
		[STANDING_SHARE] = WINDOW_FIRST,    [STANDING_REGULAR] = WINDOW_FIRST,
		[STANDING_MACHINE] = WINDOW_SECOND, [STANDING_VISITOR] = WINDOW_SECOND,
		[STANDING_NEWCOMER] = WINDOW_THIRD, [STANDING_COSTLY] = WINDOW_THIRD,
		[STANDING_STRANGER] = WINDOW_SPARE, [STANDING_HEAVY] = WINDOW_SPARE,
	};

	/* One greedy client need not strain the origin to slow it for all. It waits, and no more.
	 */
	if (!is_strained(origin))
		return entry->rank.standing == STANDING_HEAVY && entry->max_wait_s > 0
			       ? WINDOW_GREEDY
			       : WINDOW_WELL;
	if (entry->rank.standing >= STANDING_COSTLY && entry->rank.is_costly)
		return WINDOW_COSTLY;
	return windows[entry->rank.standing];
}

static bool has_room(const struct origin *origin, const struct entry *entry, double delay_s,
		     double now_s)
{
	const struct origin_memory *memory = origin->memory;
	struct flight_load load = flights_load(&origin->flights, entry);
	enum window window = window_of(origin, entry);

	if (origin_state(origin) == ORIGIN_FAILING)
		return true;
	/* What fills the window may be long polls, and only a page that overtakes them can tell. */
	if (window < WINDOW_SPARE && entry_is_steady(entry) &&
	    !origin->flights.loads[ENTRY_STEADY].count)
		return true;
	return load.count < memory->condition.slack + capacity_window(&memory->capacity, window,
								      load, delay_s, now_s);
}

static bool needs_pass(const struct entry *entry)
{
	return !entry->claim.pass && !entry->claim.crawler &&
	       entry->rank.standing > STANDING_MACHINE;
}

static double patience_s(const struct origin *origin, const struct entry *entry)
{
	if (!is_strained(origin) || entry->rank.is_patient)
		return PATIENT_WAIT_S;
	return needs_pass(entry) ? STRANGER_WAIT_S : USUAL_WAIT_S;
}

/* A long poll keeps no worker for as long as it lasts. */
static double charge_of(const struct entry *entry, const struct circumstances *at)
{
	return entry->estimate.lingers ? at->usual_s : entry_cost_s(entry);
}

static struct origin_decision admit(struct origin *origin, struct entry *entry, bool is_cheap,
				    double now_s)
{
	struct circumstances at = circumstances_of(origin, now_s);

	standing_note_admitted(&origin->memory->standings, &entry->claim, charge_of(entry, &at),
			       &at);
	flights_start(&origin->flights, entry, is_cheap, now_s);
	origin->served += !is_cheap;
	return (struct origin_decision){ ORIGIN_ADMIT, entry->ticket, entry_cost_s(entry), is_cheap,
					 entry->owner };
}

static struct origin_decision shed(struct origin *origin, struct entry *entry)
{
	struct origin_decision decision = { ORIGIN_REFUSE, 0, entry_cost_s(entry), false,
					    entry->owner };

	if (needs_pass(entry))
		decision.verdict = ORIGIN_CHALLENGE;
	origin->shed++;
	origin->memory->condition.shed++;
	flights_free_entry(&origin->flights, entry);
	return decision;
}

/* For one whose web server cannot hold it for as long as it deserves. */
static bool may_queue_at_origin(const struct origin *origin, const struct entry *entry,
				double now_s)
{
	double unspent_s = patience_s(origin, entry) - entry->max_wait_s;

	if (unspent_s <= 0)
		return false;
	if (entry->rank.standing != STANDING_HEAVY)
		return has_room(origin, entry, fmin(QUEUED_PART_OF_WAIT * unspent_s, MAX_QUEUED_S),
				now_s);
	/* One page with many costly images is a short strain by itself. */
	return entry->rank.is_patient && now_s - origin->memory->condition.since_s < ONE_PAGE_S &&
	       has_room(origin, entry, ONE_PAGE_S, now_s);
}

/* For one that has no room and can wait no longer. */
static struct origin_decision settle(struct origin *origin, struct entry *entry, double now_s)
{
	if (is_strained(origin) && may_queue_at_origin(origin, entry, now_s))
		return admit(origin, entry, false, now_s);
	if (is_strained(origin) && !origin->observes)
		return shed(origin, entry);
	origin->memory->condition.shed += is_strained(origin);
	origin->shed += is_strained(origin);
	entry->is_forced = true;
	return admit(origin, entry, false, now_s);
}

/* How long the origin needs for those that wait, down to the rank @last. */
static double backlog_s(const struct origin *origin, int last)
{
	return waiting_work_s(&origin->waiting, last) / capacity_workers(&origin->memory->capacity);
}

static int most_waiting(const struct origin *origin)
{
	const struct capacity *capacity = &origin->memory->capacity;
	double served = 0;

	if (!is_strained(origin))
		return MAX_WAITING;
	if (capacity->cost_s > 0)
		served = USUAL_WAIT_S * capacity_workers(capacity) / capacity->cost_s;
	return (int)fmin(fmax(served, STRAINED_WAITING), MAX_WAITING);
}

static bool may_wait(const struct origin *origin, const struct entry *entry)
{
	if (origin->waiting.count >= MAX_WAITING && !is_strained(origin))
		return false;
	return patience_s(origin, entry) > STRANGER_WAIT_S ||
	       backlog_s(origin, entry->rank.order) < STRANGER_WAIT_S;
}

bool origin_admits_static(struct origin *origin, const struct origin_question *question,
			  double now_s)
{
	struct origin_memory *memory = origin->memory;
	struct circumstances at = { .now_s = now_s,
				    .is_queueing = capacity_is_queueing(&memory->capacity, now_s),
				    .onset_s = memory->condition.onset_s,
				    .is_well = memory->condition.state == ORIGIN_WELL };
	struct kind_names names;

	kinds_name_exactly(&memory->kinds, &question->line, &names);
	if (!kinds_is_static(&memory->kinds, &names) || ++origin->statics % STATIC_SAMPLING == 0)
		return false;
	standing_note_static(&memory->standings, &question->claim, &at);
	return true;
}

static struct origin_decision ask_costly(struct origin *origin, struct entry *entry, double now_s)
{
	struct origin_memory *memory = origin->memory;
	bool is_full = is_strained(origin) || !has_room(origin, entry, 0, now_s);
	struct circumstances at;

	memory->condition.asked++;
	if (is_full)
		condition_press(&memory->condition, now_s);
	at = circumstances_of(origin, now_s);
	if (is_full || at.is_queueing || origin->waiting.count)
		entry->rank = standing_rank(&memory->standings, &entry->claim,
					    charge_of(entry, &at), &at);
	standing_note_asked(&memory->standings, &entry->claim, entry->rank.standing,
			    charge_of(entry, &at), &at);
	/* Whoever waits now has no room, so this one takes nobody's. */
	if (has_room(origin, entry, 0, now_s))
		return admit(origin, entry, false, now_s);
	condition_press(&memory->condition, now_s);
	origin->lacked_room = memory->capacity.cycle.was_full = true;
	if (entry->max_wait_s == 0)
		return settle(origin, entry, now_s);
	if (!may_wait(origin, entry))
		return shed(origin, entry);
	waiting_add(&origin->waiting, entry, now_s);
	waiting_trim(&origin->waiting, most_waiting(origin));
	return (struct origin_decision){ ORIGIN_WAIT, entry->ticket, entry_cost_s(entry) };
}

struct origin_decision origin_ask(struct origin *origin, const struct origin_question *question,
				  double now_s)
{
	struct origin_memory *memory = origin->memory;
	struct entry *entry = flights_take_entry(&origin->flights);

	kinds_name_exactly(&memory->kinds, &question->line, &entry->names);
	kinds_name_coarsely(&memory->kinds, &question->line, &entry->names);
	entry->estimate =
		kinds_estimate(&memory->kinds, &entry->names, capacity_usual_s(&memory->capacity));
	entry->claim = question->claim;
	entry->has_body = question->has_body;
	entry->is_logged = question->is_logged;
	entry->max_wait_s = origin->observes ? 0 : question->max_wait_s;
	if (kinds_is_static(&memory->kinds, &entry->names) ||
	    (flights_is_cheap(&origin->flights, entry) &&
	     flights_have_cheap_room(&origin->flights, now_s)))
		return admit(origin, entry, true, now_s);
	return ask_costly(origin, entry, now_s);
}

void origin_own(struct origin *origin, __u64 ticket, void *owner)
{
	flights_find(&origin->flights, ticket)->owner = owner;
}

void origin_withdraw(struct origin *origin, __u64 ticket)
{
	struct entry *entry = flights_find(&origin->flights, ticket);

	waiting_remove(&origin->waiting, entry);
	flights_free_entry(&origin->flights, entry);
}

void origin_answered(struct origin *origin, __u64 ticket, struct origin_answer answer, double now_s)
{
	struct entry *entry = flights_find(&origin->flights, ticket);

	if (entry && entry->state >= ENTRY_STEADY)
		flights_end(&origin->flights, entry, answer, now_s);
}

/* Where most will be shed, the latest goes first: its client is the likeliest still to be there. */
static struct entry *first_of_rank(const struct origin *origin, int rank)
{
	struct entry *first = TAILQ_FIRST(&origin->waiting.ranks[rank]);

	if (first && is_strained(origin) && !first->rank.is_patient)
		return TAILQ_LAST(&origin->waiting.ranks[rank], entry_list);
	return first;
}

static struct entry *next_with_room(const struct origin *origin, double now_s)
{
	for (int rank = 0; origin->waiting.count && rank < RANKS; rank++) {
		struct entry *entry = first_of_rank(origin, rank);

		if (entry && has_room(origin, entry, 0, now_s))
			return entry;
		/* What is left is for the first that waits, unless it is too costly for it. */
		if (entry && is_strained(origin) && window_of(origin, entry) != WINDOW_COSTLY)
			break;
	}
	return NULL;
}

bool origin_has_waiting(const struct origin *origin)
{
	return origin->waiting.count || !TAILQ_EMPTY(&origin->waiting.expired);
}

bool origin_next(struct origin *origin, struct origin_decision *decision, double now_s)
{
	struct origin_memory *memory = origin->memory;
	struct entry *entry = TAILQ_FIRST(&origin->waiting.expired);
	bool has_expired = entry;

	if (!entry)
		entry = next_with_room(origin, now_s);
	if (!entry)
		return false;
	waiting_remove(&origin->waiting, entry);
	/* More may be known of its kind by now. */
	entry->estimate =
		kinds_estimate(&memory->kinds, &entry->names, capacity_usual_s(&memory->capacity));
	if (has_expired)
		*decision = settle(origin, entry, now_s);
	else
		*decision = admit(origin, entry, false, now_s);
	return true;
}

static void expire_the_overdue(struct origin *origin, double now_s)
{
	for (int rank = 0; origin->waiting.count && rank < RANKS; rank++) {
		struct entry *entry = TAILQ_FIRST(&origin->waiting.ranks[rank]), *next;

		for (; entry; entry = next) {
			next = TAILQ_NEXT(entry, link);
			if (now_s - entry->began_s >=
			    fmin(patience_s(origin, entry), entry->max_wait_s))
				waiting_expire(&origin->waiting, entry);
		}
	}
}

static int in_flight(const struct origin *origin)
{
	const struct flight_load *loads = origin->flights.loads;

	return loads[ENTRY_STEADY].count + loads[ENTRY_UNSURE].count;
}

/* A flood keeps coming. A burst, such as of long polls after a restart, does not. */
static bool more_keep_coming(struct origin *origin, double now_s)
{
	int waiting = origin->waiting.count;

	if (!waiting || waiting > origin->most_waited) {
		origin->most_waited = waiting;
		origin->grew_s = now_s;
	}
	return now_s - origin->grew_s < BURST_S;
}

static struct symptoms examine(struct origin *origin, double now_s)
{
	const struct capacity *capacity = &origin->memory->capacity;
	bool has_overdue = flights_tick(&origin->flights, now_s);
	double beyond_s = origin->flights.forced_work_s;
	struct symptoms symptoms = {
		.lacks_room = origin->waiting.count || origin->lacked_room,
		.is_queueing = has_overdue || capacity_is_queueing(capacity, now_s),
		.is_idle = !origin->waiting.count && !in_flight(origin),
		.forced_s = beyond_s / capacity_workers(capacity),
		.overflows = origin->waiting.count >= MAX_WAITING,
	};

	/* Requests of unknown cost are no backlog if they were one burst, or others are prompt. */
	if (!more_keep_coming(origin, now_s) || (origin->flights.last_was_prompt && !has_overdue))
		beyond_s -= origin->waiting.unsure_work_s;
	symptoms.backlog_s = backlog_s(origin, RANKS - 1) + beyond_s / capacity_workers(capacity);
	/* Until something has been answered, no request has a cost to count. */
	if (capacity_usual_s(capacity) == 0)
		symptoms.backlog_s = origin->waiting.count;
	return symptoms;
}

bool origin_tick(struct origin *origin, double now_s)
{
	struct origin_memory *memory = origin->memory;
	struct symptoms symptoms = examine(origin, now_s);

	origin->lacked_room = false;
	condition_tick(&memory->condition, symptoms, now_s);
	capacity_tick(&memory->capacity, is_strained(origin), now_s);
	memory->was_strained |= is_strained(origin);
	expire_the_overdue(origin, now_s);
	waiting_trim(&origin->waiting, most_waiting(origin));
	return origin_is_pressed(origin) || origin_state(origin) != ORIGIN_WELL ||
	       in_flight(origin) || origin->flights.loads[ENTRY_CHEAP].count;
}

void origin_report(struct origin *origin, struct origin_report *report)
{
	const struct capacity *capacity = &origin->memory->capacity;

	report->state = origin_state(origin);
	report->in_flight = in_flight(origin);
	report->waiting = origin->waiting.count;
	report->latency_ms = (float)(1000 * capacity->latency_s);
	report->unloaded_ms = (float)(1000 * capacity->cost_s);
	if (origin->memory->was_strained && capacity_usual_s(capacity) > 0)
		report->capacity_per_s =
			(float)(capacity_workers(capacity) / capacity_usual_s(capacity));
	report->served += origin->served;
	report->shed += origin->shed;
	report->errors += origin->flights.errors;
	origin->served = origin->shed = origin->flights.errors = 0;
}
