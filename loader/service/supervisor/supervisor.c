#include "service/supervisor/supervisor.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "base/util.h"
#include "kernel/attach/change.h"
#include "kernel/state/control.h"
#include "service/supervisor/internal.h"

#define TICK_MS 200
#define UPKEEP_NS NS_PER_S

static bool is_busy(const struct supervisor *supervisor)
{
	return supervisor->job || supervisor->attempt.under_way;
}

static void take_requests(struct supervisor *supervisor)
{
	struct daemon *daemon = supervisor->daemon;
	struct error err = {};
	__u32 ticket;

	if (control_is_asked(daemon->inst.gen, REQUEST_REOPEN, &ticket)) {
		char line[sizeof(err.text) + sizeof(SAY_PREFIX) + 1];
		int ret = daemon_reopen(daemon, &err);

		if (ret)
			say("%s", err.text);
		snprintf(line, sizeof(line), SAY_PREFIX "%s\n", err.text);
		control_answer(daemon->inst.gen, REQUEST_REOPEN, ticket, !!ret, ret ? line : "");
	}
	if (!is_busy(supervisor) &&
	    (control_is_asked(daemon->inst.gen, REQUEST_RELOAD, &ticket) || supervisor->hangup)) {
		supervisor->hangup = false;
		notify_systemd("RELOADING=1\nMONOTONIC_USEC=%llu", time_ns(CLOCK_MONOTONIC) / 1000);
		attempt_begin(supervisor, ticket);
	}
}

static void keep_up(struct supervisor *supervisor, bool attached)
{
	struct daemon *daemon = supervisor->daemon;
	struct error ignored;

	if (attached) {
		instance_try_repair(&daemon->inst);
		supervisor_claim(supervisor, &ignored);
	}
	if (attached && !supervisor->attempt.under_way && daemon_start(daemon, NULL) == -EAGAIN)
		supervisor->upkeep_ns = 0;
	if (is_busy(supervisor))
		return;
	if (supervisor_find_returned(supervisor) ||
	    (attached && (change_time_left_ms(daemon->inst.gen) == 1 ||
			  generation_check_whole(daemon->inst.gen, &ignored))))
		supervisor_restore(supervisor);
	else if (time_ns(CLOCK_MONOTONIC) >= supervisor->save_retry_ns &&
		 supervisor_needs_saving(supervisor))
		supervisor_save(supervisor);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
	struct supervisor *supervisor = context;
	struct attempt *attempt = &supervisor->attempt;
	struct daemon *daemon = supervisor->daemon;
	__u64 now_ns = time_ns(CLOCK_MONOTONIC);
	bool attached;

	if (attempt->awaits_services)
		attempt_start_services(supervisor);
	if (!supervisor->ready || event_base_got_break(daemon->loop))
		return;
	attached = supervisor_follow(supervisor);
	if (event_base_got_break(daemon->loop))
		return;
	if (now_ns >= supervisor->upkeep_ns ||
	    (supervisor->lost && !supervisor->unrestored.text[0])) {
		supervisor->upkeep_ns = now_ns + UPKEEP_NS;
		keep_up(supervisor, attached);
	}
	take_requests(supervisor);
	supervisor_publish(supervisor);
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
	struct supervisor *supervisor = context;

	if (number == SIGINT || number == SIGTERM) {
		supervisor_quit(supervisor, EXIT_SUCCESS);
		return;
	}
	supervisor->hangup |= number == SIGHUP;
	if (!supervisor->ready)
		return;
	if (number == SIGUSR1)
		control_ask(supervisor->daemon->inst.gen, REQUEST_REOPEN);
	take_requests(supervisor);
}

static void serve(struct supervisor *supervisor)
{
	struct daemon *daemon = supervisor->daemon;
	struct event *timer = loop_every(daemon->loop, TICK_MS, on_tick, supervisor);
	struct error err;

	attempt_begin(supervisor, 0);
	event_base_dispatch(daemon->loop);
	event_free(timer);
	if (supervisor->job)
		supervisor->saved = (struct last_good_key){};
	job_cancel(&supervisor->job);
	if (supervisor->ready)
		notify_systemd("STOPPING=1");
	if (supervisor->ready && !supervisor->attempt.under_way &&
	    supervisor_needs_saving(supervisor) &&
	    last_good_write(daemon->state_directory, daemon->ifname,
			    supervisor_last_confirmed(daemon)->id, &err))
		say("%s", err.text);
	instance_close(&supervisor->attempt.before);
}

int supervise(struct daemon *daemon, file_attacher *attach, const void *context)
{
	static const int numbers[] = { SIGHUP, SIGINT, SIGTERM, SIGUSR1 };
	struct supervisor supervisor = { daemon, attach, context, .claim = -1 };
	struct event *signals[ARRAY_SIZE(numbers)];

	signal(SIGPIPE, SIG_IGN);
	daemon->inst = (struct instance){ .lock.fd = -1 };
	daemon->loop = must(event_base_new());
	say_open(daemon->loop);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		signals[i] = must(evsignal_new(daemon->loop, numbers[i], on_signal, &supervisor));
		event_add(signals[i], NULL);
	}

	daemon->restarted = restart_mark_is_set();
	if (restart_would_undo_detach(daemon->followed)) {
		say("%s: it was detached while the service was down; stopping", daemon->followed);
		notify_systemd("READY=1");
	} else {
		serve(&supervisor);
	}

	if (!supervisor.status || (daemon->inst.gen && control_is_detached(daemon->inst.gen)))
		restart_mark_clear();
	daemon_stop(daemon);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		event_free(signals[i]);
	say_close();
	event_base_free(daemon->loop);
	instance_close(&daemon->inst);
	close_fd(&supervisor.claim);
	return supervisor.status;
}
