#include "service/daemon.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "base/util.h"
#include "service/notify.h"

#define FOLLOW_MS 200
#define RETRY_NS (2 * NS_PER_S)

struct supervisor {
	struct daemon *daemon;
	int presence;
	__u64 retry_ns;
	struct error failures[MAX_SERVICES]; /* each is said once */
};

struct event *loop_every(struct event_base *loop, unsigned int ms, event_callback_fn callback,
			 void *context)
{
	struct event *event = must(event_new(loop, -1, EV_PERSIST, callback, context));

	event_add(event, &(struct timeval){ ms / 1000, ms % 1000 * 1000L });
	return event;
}

void *daemon_state(const struct daemon *daemon, const struct service *service)
{
	for (int i = 0; i < service_count; i++)
		if (services[i] == service)
			return daemon->states[i];
	return NULL;
}

int daemon_lock(struct daemon *daemon, struct error *err)
{
	return pins_lock(daemon->pin_root, daemon->ifname, false, &daemon->inst.pins, err);
}

void daemon_unlock(struct daemon *daemon)
{
	pins_unlock(&daemon->inst.pins);
}

bool daemon_is_current(const struct daemon *daemon)
{
	struct error ignored;
	struct iface iface;

	return !iface_find(daemon->ifname, &iface, &ignored) &&
	       iface.program_id == daemon->inst.iface.program_id;
}

int daemon_check(const struct daemon *daemon, const struct policy *policy, struct error *err)
{
	for (int i = 0; i < service_count; i++) {
		const struct service *service = services[i];
		const struct policy *running = daemon->states[i] ? daemon->inst.gen->policy : NULL;

		if (service->check && service->wanted(daemon, policy) &&
		    service->check(policy, running, err))
			return error_wrap(err, -EINVAL, "%s", service->name);
	}
	return 0;
}

static void stop(struct daemon *daemon, int index)
{
	if (daemon->states[index])
		services[index]->stop(daemon->states[index]);
	daemon->states[index] = NULL;
}

/* Returns the first failure. */
static int start_missing(struct supervisor *supervisor, struct error *err)
{
	struct daemon *daemon = supervisor->daemon;
	int first = 0;

	supervisor->retry_ns = time_ns(CLOCK_MONOTONIC) + RETRY_NS;
	for (int i = 0; i < service_count; i++) {
		const struct service *service = services[i];
		struct error cause = {};
		int ret = 0;

		if (!daemon->states[i] && service->wanted(daemon, daemon->inst.gen->policy))
			ret = service->start(daemon, &daemon->states[i], &cause);
		if (ret)
			daemon->states[i] = NULL;
		if (ret && err && !first)
			first = error_set(err, ret, "%s: %s", service->name, cause.text);
		else if (ret && strcmp(cause.text, supervisor->failures[i].text) != 0)
			daemon->say("%s: %s; trying again", service->name, cause.text);
		supervisor->failures[i] = ret ? cause : (struct error){};
	}
	return first;
}

/* Takes up the program that is on the hook, if that has changed. */
static void follow(struct supervisor *supervisor)
{
	struct daemon *daemon = supervisor->daemon;
	struct instance old = daemon->inst, now;
	struct error err;
	int ret;

	if (daemon_is_current(daemon))
		return;
	ret = instance_open(daemon->pin_root, daemon->ifname, &now, &err);
	pins_unlock(&now.pins);
	if (ret) {
		instance_close(&now);
		if (ret == -EBUSY)
			return;
		/* Not a failure, or a supervisor would put back what the operator took off. */
		daemon->say("%s; stopping", err.text);
		event_base_loopbreak(daemon->loop);
		return;
	}
	daemon->inst = now;
	for (int i = 0; i < service_count; i++)
		if (daemon->states[i] &&
		    (!services[i]->wanted(daemon, now.gen->policy) ||
		     now.gen->manifest->secret.identity != old.gen->manifest->secret.identity ||
		     !services[i]->follow(daemon->states[i], old.gen)))
			stop(daemon, i);
	instance_close(&old);
	start_missing(supervisor, NULL);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
	struct supervisor *supervisor = context;

	follow(supervisor);
	if (time_ns(CLOCK_MONOTONIC) > supervisor->retry_ns &&
	    !event_base_got_break(supervisor->daemon->loop))
		start_missing(supervisor, NULL);
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
	struct supervisor *supervisor = context;
	struct daemon *daemon = supervisor->daemon;

	if (number != SIGHUP) {
		event_base_loopbreak(daemon->loop);
		return;
	}
	notify_systemd("RELOADING=1\nMONOTONIC_USEC=%llu", time_ns(CLOCK_MONOTONIC) / 1000);
	if (!daemon->attach(daemon, daemon->context))
		daemon->say("%s: keeping the running policy", daemon->ifname);
	follow(supervisor);
	for (int i = 0; i < service_count; i++)
		if (daemon->states[i] && services[i]->hangup)
			services[i]->hangup(daemon->states[i]);
	notify_systemd("READY=1");
}

/* The limiter goes on enforcing whatever this returns. */
static int serve(struct supervisor *supervisor, struct error *err)
{
	struct daemon *daemon = supervisor->daemon;
	struct event *timer;
	int ret = instance_open(daemon->pin_root, daemon->ifname, &daemon->inst, err);

	if (!ret)
		ret = supervisor->presence = pins_claim_service(&daemon->inst.pins, err);
	pins_unlock(&daemon->inst.pins);
	ret = ret < 0 ? ret : start_missing(supervisor, err);
	if (ret)
		return ret;
	notify_systemd("READY=1");
	timer = loop_every(daemon->loop, FOLLOW_MS, on_timer, supervisor);
	event_base_dispatch(daemon->loop);
	event_free(timer);
	notify_systemd("STOPPING=1");
	return 0;
}

int daemon_run(struct daemon *daemon, struct error *err)
{
	static const int numbers[] = { SIGHUP, SIGINT, SIGTERM };
	struct supervisor supervisor = { .daemon = daemon, .presence = -1 };
	struct event *signals[ARRAY_SIZE(numbers)];
	int ret;

	if (pins_have_service(daemon->pin_root, daemon->ifname))
		return error_set(err, -EBUSY, "%s: another 'xdplimit run' serves it",
				 daemon->ifname);
	signal(SIGPIPE, SIG_IGN);
	daemon->inst = (struct instance){ .pins.lock = -1 };
	daemon->loop = must(event_base_new());
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		signals[i] = must(evsignal_new(daemon->loop, numbers[i], on_signal, &supervisor));
		event_add(signals[i], NULL);
	}
	ret = daemon->attach(daemon, daemon->context) ? serve(&supervisor, err) : -ECANCELED;

	for (int i = service_count - 1; i >= 0; i--)
		stop(daemon, i);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		event_free(signals[i]);
	event_base_free(daemon->loop);
	instance_close(&daemon->inst);
	close_fd(&supervisor.presence);
	return ret;
}
