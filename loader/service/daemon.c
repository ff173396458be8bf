#include "service/daemon.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "base/util.h"
#include "service/notify.h"

#define FOLLOW_MS 200
#define RETRY_NS (2 * NS_PER_S)

struct keeper {
	struct host *host;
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

void *host_state(const struct host *host, const struct service *service)
{
	for (int i = 0; i < service_count; i++)
		if (services[i] == service)
			return host->states[i];
	return NULL;
}

int host_lock(struct host *host, struct error *err)
{
	return pins_lock(host->pin_root, host->ifname, false, &host->inst.pins, err);
}

void host_unlock(struct host *host)
{
	pins_unlock(&host->inst.pins);
}

bool host_is_current(const struct host *host)
{
	struct error ignored;
	struct link link;

	return !link_find(host->ifname, &link, &ignored) &&
	       link.program_id == host->inst.link.program_id;
}

int host_check(const struct host *host, const struct policy *policy, struct error *err)
{
	for (int i = 0; i < service_count; i++) {
		const struct service *service = services[i];
		const struct policy *running = host->states[i] ? host->inst.gen->policy : NULL;

		if (service->check && service->wanted(host, policy) &&
		    service->check(policy, running, err))
			return error_wrap(err, -EINVAL, "%s", service->name);
	}
	return 0;
}

static void stop(struct host *host, int index)
{
	if (host->states[index])
		services[index]->stop(host->states[index]);
	host->states[index] = NULL;
}

/* Returns the first failure. */
static int start_missing(struct keeper *keeper, struct error *err)
{
	struct host *host = keeper->host;
	int first = 0;

	keeper->retry_ns = time_ns(CLOCK_MONOTONIC) + RETRY_NS;
	for (int i = 0; i < service_count; i++) {
		const struct service *service = services[i];
		struct error cause = {};
		int ret = 0;

		if (!host->states[i] && service->wanted(host, host->inst.gen->policy))
			ret = service->start(host, &host->states[i], &cause);
		if (ret)
			host->states[i] = NULL;
		if (ret && err && !first)
			first = error_set(err, ret, "%s: %s", service->name, cause.text);
		else if (ret && strcmp(cause.text, keeper->failures[i].text) != 0)
			host->say("%s: %s; trying again", service->name, cause.text);
		keeper->failures[i] = ret ? cause : (struct error){};
	}
	return first;
}

/* Takes up the program that is on the hook, if that has changed. */
static void follow(struct keeper *keeper)
{
	struct host *host = keeper->host;
	struct instance old = host->inst, now;
	struct error err;
	int ret;

	if (host_is_current(host))
		return;
	ret = instance_open(host->pin_root, host->ifname, &now, &err);
	pins_unlock(&now.pins);
	if (ret) {
		instance_close(&now);
		if (ret == -EBUSY)
			return;
		/* Not a failure, or a supervisor would put back what the operator took off. */
		host->say("%s; stopping", err.text);
		event_base_loopbreak(host->loop);
		return;
	}
	host->inst = now;
	for (int i = 0; i < service_count; i++)
		if (host->states[i] &&
		    (!services[i]->wanted(host, now.gen->policy) ||
		     now.gen->manifest->secret.identity != old.gen->manifest->secret.identity ||
		     !services[i]->follow(host->states[i], old.gen)))
			stop(host, i);
	instance_close(&old);
	start_missing(keeper, NULL);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
	struct keeper *keeper = context;

	follow(keeper);
	if (time_ns(CLOCK_MONOTONIC) > keeper->retry_ns &&
	    !event_base_got_break(keeper->host->loop))
		start_missing(keeper, NULL);
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
	struct keeper *keeper = context;
	struct host *host = keeper->host;

	if (number != SIGHUP) {
		event_base_loopbreak(host->loop);
		return;
	}
	notify_systemd("RELOADING=1\nMONOTONIC_USEC=%llu", time_ns(CLOCK_MONOTONIC) / 1000);
	if (!host->attach(host, host->context))
		host->say("%s: keeping the running policy", host->ifname);
	follow(keeper);
	for (int i = 0; i < service_count; i++)
		if (host->states[i] && services[i]->hangup)
			services[i]->hangup(host->states[i]);
	notify_systemd("READY=1");
}

/* The limiter goes on enforcing whatever this returns. */
static int serve(struct keeper *keeper, struct error *err)
{
	struct host *host = keeper->host;
	struct event *timer;
	int ret = instance_open(host->pin_root, host->ifname, &host->inst, err);

	if (!ret)
		ret = keeper->presence = pins_claim_service(&host->inst.pins, err);
	pins_unlock(&host->inst.pins);
	ret = ret < 0 ? ret : start_missing(keeper, err);
	if (ret)
		return ret;
	notify_systemd("READY=1");
	timer = loop_every(host->loop, FOLLOW_MS, on_timer, keeper);
	event_base_dispatch(host->loop);
	event_free(timer);
	notify_systemd("STOPPING=1");
	return 0;
}

int host_run(struct host *host, struct error *err)
{
	static const int numbers[] = { SIGHUP, SIGINT, SIGTERM };
	struct keeper keeper = { .host = host, .presence = -1 };
	struct event *signals[ARRAY_SIZE(numbers)];
	int ret;

	if (pins_have_service(host->pin_root, host->ifname))
		return error_set(err, -EBUSY, "%s: another 'xdplimit run' serves it", host->ifname);
	signal(SIGPIPE, SIG_IGN);
	host->inst = (struct instance){ .pins.lock = -1 };
	host->loop = must(event_base_new());
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		signals[i] = must(evsignal_new(host->loop, numbers[i], on_signal, &keeper));
		event_add(signals[i], NULL);
	}
	ret = host->attach(host, host->context) ? serve(&keeper, err) : -ECANCELED;

	for (int i = service_count - 1; i >= 0; i--)
		stop(host, i);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		event_free(signals[i]);
	event_base_free(host->loop);
	instance_close(&host->inst);
	close_fd(&keeper.presence);
	return ret;
}
