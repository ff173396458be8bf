#include "tests/unit/origin/simulation.h"

#include <math.h>
#include <string.h>
#include <sys/queue.h>

#include "base/util.h"

#define STEPS_PER_S 1000
#define STEP_S (1.0 / STEPS_PER_S)
#define START_S 1000.0
#define AFTER_S 35.0
#define COUNTED_FROM_S 5.0
#define IN_TIME_S 3.0
#define SOLVING_S 0.3
#define LOG_DELAY_S 0.05
#define WHEEL_STEPS 65536
#define PAGES 50
#define VISIT_PAGES 3

struct simulated {
	TAILQ_ENTRY(simulated) link;
	enum {
		ASKS,
		ENDS,
		IS_REPORTED
	} next;
	enum actor actor;
	__u64 address, pass, ticket;
	char uri[48];
	enum machine_use machine;
	bool solves, follows_page, is_static, hangs_up, has_body;
	int pages_left;
	double work_s, idle_s; /* with a worker, and then without */
	double first_s, admitted_s;
	struct origin_answer answer;
};

TAILQ_HEAD(simulated_list, simulated);

struct simulation {
	const struct scenario *scenario;
	struct outcome outcome;
	void *memory;
	struct origin *origin;
	unsigned short random[3];
	long step;
	double now_s, began_s, ends_s;
	__u64 serial;
	struct simulated_list wheel[WHEEL_STEPS], at_origin, elsewhere;
	int queued;
	double busy_at[STEPS_PER_S], lately_busy; /* in each step of the last second; their mean */
};

static double uniform(struct simulation *it)
{
	return erand48(it->random);
}

static int pick(struct simulation *it, int count)
{
	return (int)(uniform(it) * count);
}

static double varied(struct simulation *it, double cost_s)
{
	double spread = it->scenario->spread;
	double normal = sqrt(-2 * log(1 - uniform(it))) * cos(2 * M_PI * uniform(it));

	return cost_s * exp(spread * normal - spread * spread / 2);
}

static bool is_during(const struct simulation *it, enum happening happening)
{
	return it->scenario->happening == happening && it->now_s >= it->began_s &&
	       (it->now_s < it->ends_s || happening == DEPLOY);
}

static void schedule(struct simulation *it, struct simulated *request, int next, double after_s)
{
	request->next = next;
	TAILQ_INSERT_TAIL(&it->wheel[(it->step + 1 + lround(after_s / STEP_S)) % WHEEL_STEPS],
			  request, link);
}

static bool is_counted(const struct simulation *it, const struct simulated *request)
{
	return request->first_s < it->ends_s &&
	       request->first_s >= it->began_s + (it->scenario->flood ? COUNTED_FROM_S : 0);
}

static struct simulated *page(struct simulation *it, enum actor actor, __u64 address,
			      double after_s)
{
	struct simulated *request = must(calloc(1, sizeof(*request)));
	int number = pick(it, PAGES);

	*request = (struct simulated){ .actor = actor,
				       .address = address ? address : ++it->serial << 16,
				       .solves = actor <= NEW_VISITOR,
				       .first_s = it->now_s + after_s };
	/* Some pages cost half as much again as others. */
	request->work_s = it->scenario->page_s * (0.8 + 0.4 * number / PAGES);
	snprintf(request->uri, sizeof(request->uri), "/doku.php?id=page%d", number);
	it->outcome.asked[actor] += is_counted(it, request);
	schedule(it, request, ASKS, after_s);
	return request;
}

static void follow_page(struct simulation *it, const struct simulated *request)
{
	struct simulated *next = page(it, request->actor, request->address, 0.02);

	next->pass = request->pass;
	next->is_static = next->follows_page = true;
	next->solves = false;
	it->outcome.asked[next->actor] -= is_counted(it, next);
	snprintf(next->uri, sizeof(next->uri), "/lib/images/%d.png", pick(it, 1000));
	if (!request->pages_left)
		return;
	next = page(it, request->actor, request->address, 1 + 2 * uniform(it));
	next->pass = request->pass;
	next->pages_left = request->pages_left - 1;
}

static void end(struct simulation *it, struct simulated *request)
{
	bool fails = is_during(it, DATABASE_FAILS) && !request->is_static;
	bool is_in_time = request->actor == BACKGROUND || it->now_s - request->first_s <= IN_TIME_S;

	if (is_in_time && !fails && !request->is_static)
		it->outcome.served[request->actor] += is_counted(it, request);
	if (request->actor <= NEW_VISITOR && !request->follows_page)
		follow_page(it, request);
	request->answer.status = fails ? 500 : 200;
	request->answer.upstream_ms =
		request->is_static ? -1 : (int)lround(1000 * (it->now_s - request->admitted_s));
	schedule(it, request, IS_REPORTED, it->scenario->max_wait_s > 0 ? 0 : LOG_DELAY_S);
}

static void pass_on(struct simulation *it, struct simulated *request)
{
	request->admitted_s = it->now_s;
	if (request->hangs_up) {
		origin_answered(it->origin, request->ticket, (struct origin_answer){ 499, 1 },
				it->now_s);
		request->ticket = 0;
	}
	request->work_s = varied(it, request->work_s) * (is_during(it, DEPLOY) ? 2 : 1);
	if (is_during(it, DATABASE_FAILS))
		request->idle_s = 2;
	if (is_during(it, DATABASE_SLOW))
		request->idle_s = 3;
	if (request->is_static || request->work_s == 0) {
		schedule(it, request, ENDS, request->is_static ? 0 : request->idle_s);
		return;
	}
	TAILQ_INSERT_TAIL(&it->at_origin, request, link);
	it->queued++;
}

static void obey(struct simulation *it, struct simulated *request, struct origin_decision decision)
{
	bool is_honest = request->actor != BOT;

	request->ticket = decision.ticket;
	if (decision.verdict == ORIGIN_ADMIT) {
		pass_on(it, request);
		return;
	}
	if (decision.verdict == ORIGIN_WAIT) {
		origin_own(it->origin, decision.ticket, request);
		TAILQ_INSERT_TAIL(&it->elsewhere, request, link);
		return;
	}
	if (decision.verdict == ORIGIN_CHALLENGE && request->solves) {
		it->outcome.challenged += is_honest;
		request->pass = ++it->serial;
		schedule(it, request, ASKS, is_honest ? SOLVING_S : 0.02);
		return;
	}
	it->outcome.refused += is_honest;
	it->outcome.refused_while_idle += it->lately_busy < 0.8 && is_counted(it, request) &&
					  (request->pass || request->actor == OLD_VISITOR);
	free(request);
}

static void ask(struct simulation *it, struct simulated *request)
{
	struct origin_question question = {
		.line = { { "GET", 3 }, { "wiki", 4 }, { request->uri, strlen(request->uri) } },
		.claim = { origin_name(it->origin, request->address, 1),
			   origin_name(it->origin, request->address >> 8, 2),
			   request->pass ? origin_name(it->origin, request->pass, 3) : 0,
			   request->actor == CRAWLER ? origin_name(it->origin, 0, 4) : 0,
			   request->machine,
			   .opens_page = request->solves && !request->follows_page,
			   .follows_page = request->follows_page },
		.has_body = request->has_body,
		.is_logged = it->scenario->max_wait_s == 0,
		.max_wait_s = it->scenario->max_wait_s,
	};

	if (origin_admits_static(it->origin, &question, it->now_s))
		obey(it, request, (struct origin_decision){ ORIGIN_ADMIT });
	else
		obey(it, request, origin_ask(it->origin, &question, it->now_s));
}

/* How many arrive in this step, by Poisson's law. */
static int arrivals(struct simulation *it, double part_of_capacity)
{
	double per_s = part_of_capacity * it->scenario->workers / it->scenario->page_s;
	double least = exp(-per_s * STEP_S), product = uniform(it);
	int count = 0;

	for (; product > least; count++)
		product *= uniform(it);
	return count;
}

static void send_honest(struct simulation *it)
{
	static const char *const paths[] = { "/robots.txt", "/.well-known/acme-challenge/a",
					     "/feed.php", "/wiki.git/info/refs" };
	const struct scenario *scenario = it->scenario;
	double honest = scenario->honest * (is_during(it, CROWD) ? 10 : 1);
	/* Each asks every 3 s, and has been here by the time of the flood. */
	int regulars = (int)ceil(3 * 0.5 * scenario->honest * scenario->workers / scenario->page_s);

	for (int n = arrivals(it, 0.5 * honest); n; n--) {
		int who = it->now_s < it->began_s ? (int)(it->serial++ % regulars)
						  : pick(it, regulars);

		page(it, OLD_VISITOR, 1 + (__u64)who * 64, 0);
	}
	for (int who = 0; it->step == 1000 && who < regulars; who++) {
		struct simulated *icon = page(it, BACKGROUND, 1 + (__u64)who * 64, uniform(it));

		icon->is_static = true;
		strcpy(icon->uri, "/favicon.ico");
	}
	for (int n = arrivals(it, 0.3 * honest / VISIT_PAGES); n; n--)
		page(it, NEW_VISITOR, 0, 0)->pages_left = VISIT_PAGES - 1;
	for (int n = arrivals(it, 0.1 * honest); n; n--)
		page(it, CRAWLER, 0, 0);
	for (int n = arrivals(it, 0.1 * honest); n; n--) {
		struct simulated *request = page(it, MACHINE, 0, 0);
		int use = pick(it, ARRAY_SIZE(paths));

		/* A flood of feeds leaves nothing by which to know a new reader of feeds. */
		if (scenario->flood == FALSE_FEEDS)
			use %= 2;
		request->machine = MACHINE_ROBOTS + use;
		snprintf(request->uri, sizeof(request->uri), "%s", paths[use]);
	}
}

static void send_bot(struct simulation *it)
{
	enum flood flood = it->scenario->flood;
	struct simulated *bot = page(it, BOT, flood == ONE_ADDRESS ? 1ULL << 60 : 0, 0);
	size_t room = sizeof(bot->uri);
	int any = pick(it, 1 << 30);

	bot->solves = flood == SOLVERS_COSTLY || flood == SOLVERS_ORDINARY;
	bot->hangs_up = flood == HIT_AND_RUN;
	if (flood == SHARED_PASSES)
		bot->pass = (1ULL << 60) + any % 10;
	if (flood == RANDOM_QUERIES)
		snprintf(bot->uri, room, "/doku.php?id=page1&%x=%d", any, any);
	if (flood == RANDOM_PATHS)
		snprintf(bot->uri, room, "/%x/%x", any, any);
	if (flood == FALSE_IMAGES)
		snprintf(bot->uri, room, "/lib/images/%d.png", any);
	if (flood == FALSE_FEEDS) {
		bot->machine = MACHINE_FEED;
		strcpy(bot->uri, "/feed.php");
	}
	if (flood == COSTLY_URL || flood == HIT_AND_RUN || flood == SOLVERS_COSTLY) {
		bot->work_s = it->scenario->costly * it->scenario->page_s;
		snprintf(bot->uri, room, "/doku.php?id=page%d&do=diff&rev=%d", any % PAGES,
			 flood == SOLVERS_COSTLY ? any : 1);
	}
}

static void send_background(struct simulation *it, const char *uri, double work_s, double idle_s)
{
	struct simulated *request = page(it, BACKGROUND, 0, 0);

	snprintf(request->uri, sizeof(request->uri), "%s", uri);
	request->work_s = work_s;
	request->idle_s = idle_s;
	request->has_body = it->scenario->happening == SLOW_UPLOADS;
}

static void send_happening(struct simulation *it)
{
	long step = it->step - lround(it->scenario->warm_s / STEP_S);

	if (is_during(it, EXPORTS) && step % 12000 == 1)
		send_background(it, "/doku.php?do=export", 10, 0);
	for (int n = 0; is_during(it, LONG_POLLS) && step % 20000 == 1 && n < 200; n++)
		send_background(it, "/poll", 0, 1 + 24 * uniform(it));
	if (is_during(it, SLOW_UPLOADS) && step % 100 == 1)
		send_background(it, "/upload", 0, 20);
	if (is_during(it, GALLERY) && step == 1)
		page(it, BACKGROUND, 1ULL << 61, 0)->solves = true;
	for (int n = 0; is_during(it, GALLERY) && step == 1000 && n < 100; n++) {
		struct simulated *image = page(it, BACKGROUND, 1ULL << 61, 0);

		snprintf(image->uri, sizeof(image->uri), "/fetch.php?media=%d.png", n);
		image->work_s = fmin(image->work_s, 0.03 * it->scenario->workers);
		image->follows_page = true;
	}
}

static void work(struct simulation *it)
{
	const struct scenario *scenario = it->scenario;
	int served = scenario->shares_cores ? it->queued : MIN(it->queued, scenario->workers);
	double busy = fmin(1, (double)it->queued / scenario->workers);
	struct simulated *request = TAILQ_FIRST(&it->at_origin), *next;

	it->lately_busy += (busy - it->busy_at[it->step % STEPS_PER_S]) * STEP_S;
	it->busy_at[it->step % STEPS_PER_S] = busy;
	if (it->now_s >= it->began_s + COUNTED_FROM_S && it->now_s < it->ends_s)
		it->outcome.busy += busy * STEP_S / (scenario->lasts_s - COUNTED_FROM_S);
	for (int n = 0; n < served && !is_during(it, DATABASE_HANGS); n++, request = next) {
		next = TAILQ_NEXT(request, link);
		request->work_s -= STEP_S * fmin(1, (double)scenario->workers / served);
		if (request->work_s > STEP_S / 2)
			continue;
		TAILQ_REMOVE(&it->at_origin, request, link);
		it->queued--;
		schedule(it, request, ENDS, request->idle_s);
	}
}

static void run_due(struct simulation *it)
{
	struct simulated_list *due = &it->wheel[it->step % WHEEL_STEPS];
	struct origin_decision decision;
	struct simulated *request;

	do {
		while (origin_next(it->origin, &decision, it->now_s)) {
			request = decision.owner;
			TAILQ_REMOVE(&it->elsewhere, request, link);
			obey(it, request, decision);
		}
		request = TAILQ_FIRST(due);
		if (!request)
			return;
		TAILQ_REMOVE(due, request, link);
		if (request->next == ASKS) {
			ask(it, request);
		} else if (request->next == ENDS) {
			end(it, request);
		} else {
			origin_answered(it->origin, request->ticket, request->answer, it->now_s);
			free(request);
		}
	} while (true);
}

/* The web server asks again about those that were waiting. */
static void reload(struct simulation *it)
{
	struct simulated *request;

	origin_free(it->origin);
	it->origin = origin_new(it->memory, false);
	while ((request = TAILQ_FIRST(&it->elsewhere))) {
		TAILQ_REMOVE(&it->elsewhere, request, link);
		schedule(it, request, ASKS, 0);
	}
}

static void watch(struct simulation *it)
{
	enum origin_state state = origin_state(it->origin);
	struct outcome *outcome = &it->outcome;
	struct origin_report report = {};

	if (state == ORIGIN_STRAINED && outcome->strained_after_s < 0)
		outcome->strained_after_s = fabs(it->now_s - it->began_s);
	if (state == ORIGIN_FAILING && outcome->failing_after_s < 0)
		outcome->failing_after_s = it->now_s - it->began_s;
	if (state != ORIGIN_WELL)
		outcome->released_after_s = it->now_s - it->ends_s;
	origin_report(it->origin, &report);
	if (it->now_s < it->ends_s)
		outcome->capacity_per_s = report.capacity_per_s;
}

static void free_all(struct simulated_list *list)
{
	for (struct simulated *request = TAILQ_FIRST(list), *next; request; request = next) {
		next = TAILQ_NEXT(request, link);
		free(request);
	}
}

static struct simulation *simulation_new(const struct scenario *scenario)
{
	struct simulation *it = must(calloc(1, sizeof(*it)));

	it->scenario = scenario;
	it->memory = must(calloc(1, origin_memory_bytes));
	it->origin = origin_new(it->memory, false);
	it->random[2] = scenario->seed;
	it->began_s = START_S + scenario->warm_s;
	it->ends_s = it->began_s + scenario->lasts_s;
	it->outcome.strained_after_s = it->outcome.failing_after_s = -1;
	for (int i = 0; i < WHEEL_STEPS; i++)
		TAILQ_INIT(&it->wheel[i]);
	TAILQ_INIT(&it->at_origin);
	TAILQ_INIT(&it->elsewhere);
	return it;
}

struct outcome simulate(const struct scenario *scenario)
{
	struct simulation *it = simulation_new(scenario);
	struct outcome outcome;

	for (; it->now_s < it->ends_s + AFTER_S; it->step++) {
		it->now_s = START_S + (double)it->step * STEP_S;
		send_honest(it);
		send_happening(it);
		if (scenario->flood && it->now_s >= it->began_s && it->now_s < it->ends_s)
			for (int n = arrivals(it, scenario->times_capacity); n; n--)
				send_bot(it);
		if (scenario->happening == RELOAD &&
		    it->step == lround((scenario->warm_s + 10) / STEP_S))
			reload(it);
		work(it);
		if (it->step % lround(ORIGIN_TICK_S / STEP_S) == 0) {
			origin_tick(it->origin, it->now_s);
			watch(it);
		}
		run_due(it);
	}
	outcome = it->outcome;
	for (int i = 0; i < WHEEL_STEPS; i++)
		free_all(&it->wheel[i]);
	free_all(&it->at_origin);
	free_all(&it->elsewhere);
	origin_free(it->origin);
	free(it->memory);
	free(it);
	return outcome;
}
