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
};

struct event *loop_every(struct event_base *loop, unsigned int ms, event_callback_fn callback,
			 void *context)
{
	struct event *event = must(event_new(loop, -1, EV_PERSIST, callback, context));

	event_add(event, &(struct timeval){ ms / 1000, ms % 1000 * 1000L });
	return event;
}

static int index_of(const struct daemon *daemon, const struct service *service)
{
	int index = 0;

	while (daemon->services[index] != service)
		index++;
	return index;
}

void *daemon_state(const struct daemon *daemon, const struct service *service)
{
	return daemon->states[index_of(daemon, service)];
}

void daemon_complain(struct daemon *daemon, const struct service *service, const struct error *err)
{
	struct error *last = &daemon->complaints[index_of(daemon, service)];

	if (err->text[0] && strcmp(err->text, last->text) != 0)
		daemon->say("%s: %s", service->name, err->text);
	*last = *err;
}

static bool is_wanted(const struct daemon *daemon, const struct service *service,
		      const struct policy *policy)
{
	return service->section ? policy_has_key(policy, service->section)
				: service->wanted(daemon, policy);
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
	for (int i = 0; daemon->services[i]; i++) {
		const struct service *service = daemon->services[i];
		const struct policy *running = daemon->states[i] ? daemon->inst.gen->policy : NULL;

		if (service->check && is_wanted(daemon, service, policy) &&
		    service->check(policy, running, err))
			return error_wrap(err, -EINVAL, "%s", service->name);
	}
	return 0;
}

static void stop(struct daemon *daemon, int index)
{
	if (daemon->states[index])
		daemon->services[index]->stop(daemon->states[index]);
	daemon->states[index] = NULL;
}

/* Returns the first failure. */
static int start_missing(struct supervisor *supervisor, struct error *err)
{
	struct daemon *daemon = supervisor->daemon;
	int first = 0;

	supervisor->retry_ns = time_ns(CLOCK_MONOTONIC) + RETRY_NS;
	for (int i = 0; daemon->services[i]; i++) {
		const struct service *service = daemon->services[i];
		struct error cause = {};
		int ret;

		if (daemon->states[i] || !is_wanted(daemon, service, daemon->inst.gen->policy))
			continue;
		ret = service->start(daemon, &daemon->states[i], &cause);
		if (!ret)
			continue;
		daemon->states[i] = NULL;
		if (err && !first)
			first = error_set(err, ret, "%s: %s", service->name, cause.text);
		error_set(&cause, ret, "%s; trying again", cause.text);
		if (!err)
			daemon_complain(daemon, service, &cause);
	}
	return first;
}

static bool carries_on(const struct daemon *daemon, int index, const struct generation *old)
{
	const struct service *service = daemon->services[index];
	const struct generation *gen = daemon->inst.gen;

	return is_wanted(daemon, service, gen->policy) && gen->identity == old->identity &&
	       (!service->follow || service->follow(daemon->states[index], old)) &&
	       (!service->section || policy_same_key(gen->policy, old->policy, service->section));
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
	for (int i = 0; daemon->services[i]; i++)
		if (daemon->states[i] && !carries_on(daemon, i, old.gen))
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
	for (int i = 0; daemon->services[i]; i++)
		if (daemon->states[i] && daemon->services[i]->hangup)
			daemon->services[i]->hangup(daemon->states[i]);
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

	for (int i = MAX_SERVICES - 1; i >= 0; i--)
		stop(daemon, i);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		event_free(signals[i]);
	event_base_free(daemon->loop);
	instance_close(&daemon->inst);
	close_fd(&supervisor.presence);
	return ret;
}
