#include <curses.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <strings.h>

#include "base/did_you_mean.h"
#include "base/util.h"
#include "commands/replay/traffic_args.h"
#include "commands/top/top.h"

#define SNAPSHOT_SOURCES 20
#define SCREEN_SOURCES 100
#define REFRESH_NS NS_PER_S
/* Soon, so that the screen does not start with a second of nothing. */
#define FIRST_REFRESH_US 250000

static volatile sig_atomic_t stopping;

static void stop(int signal)
{
	stopping = true;
}

/* Ctrl-Z gets through only under the mask @waiting, so it cannot stop us while we hold the lock. */
static void take_signals(sigset_t *waiting)
{
	static const int fatal[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	sigset_t suspend;

	for (size_t i = 0; i < ARRAY_SIZE(fatal); i++)
		sigaction(fatal[i], &(struct sigaction){ .sa_handler = stop }, NULL);
	sigemptyset(&suspend);
	sigaddset(&suspend, SIGTSTP);
	sigprocmask(SIG_BLOCK, &suspend, waiting);
}

/* The next key, or ERR once @due_ns or a signal has come. */
static int next_key(__u64 due_ns, const sigset_t *waiting)
{
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
	__u64 left_ns = due_ns - MIN(due_ns, time_ns(CLOCK_MONOTONIC));
	struct timespec left = { left_ns / NS_PER_S, left_ns % NS_PER_S };
	int key = getch(); /* curses may hold one that poll cannot see */

	if (key != ERR || ppoll(&input, 1, &left, waiting) <= 0)
		return key;
	key = getch();
	/* Ready with nothing to read: the terminal is gone, and SIGHUP may never come. */
	if (key == ERR)
		stopping = true;
	return key;
}

static int watch(struct top_model *model, struct error *err)
{
	struct top_view view = {};
	sigset_t waiting;
	int ret, key;

	take_signals(&waiting);
	usleep(FIRST_REFRESH_US);
	ret = top_model_refresh(model, NULL, err);
	if (!ret)
		ret = top_screen_open(err);
	if (ret)
		return ret;
	while (!ret && !stopping) {
		__u64 due_ns = model->sample.at_ns + REFRESH_NS;

		top_screen_draw(&view, model);
		key = next_key(due_ns, &waiting);
		if (key != ERR)
			ret = top_keys_press(&view, model, key, err);
		if (!ret && time_ns(CLOCK_MONOTONIC) >= due_ns)
			ret = top_model_refresh(model, view.picked ? &view.source : NULL, err);
	}
	endwin();
	free(view.panel);
	return MIN(ret, 0);
}

static int snapshot(struct top_model *model, struct error *err)
{
	int ret;

	sleep(1);
	ret = top_model_refresh(model, NULL, err);
	if (!ret && model->args->json)
		print_json(top_report_json(model));
	else if (!ret)
		top_report_print(model);
	return ret;
}

int top_command(const struct args *args)
{
	bool screen = !args->json && isatty(STDOUT_FILENO) && isatty(STDIN_FILENO);
	size_t sources = screen ? SCREEN_SOURCES : SNAPSHOT_SOURCES;
	int ret, status = input_top(args, &sources);
	struct words keys = WORDS_OF(top_key_names, TOP_KEYS);
	int by = args->by ? words_find(keys, args->by) : BY_SOURCE;
	struct top_model model;
	struct error err;

	if (status)
		return status;
	if (by < 0)
		return misusef("--by: no key \"%.64s\"; %s", args->by,
			       nearest_hint(keys, args->by).text);
	ret = top_model_open(args, by, sources, &model, &err);
	if (!ret)
		ret = screen ? watch(&model, &err) : snapshot(&model, &err);
	top_model_close(&model);
	return ret ? fail(&err) : EXIT_SUCCESS;
}
