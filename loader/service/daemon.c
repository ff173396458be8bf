#include "service/daemon.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"

#define COMPLAINT_NS (60 * NS_PER_S)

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
	struct complaint *last = &daemon->complaints[index_of(daemon, service)];

	if (err->text[0] && strcmp(err->text, last->cause.text) != 0)
		say("%s: %s", service->name, err->text);
	*last = (struct complaint){ *err, time_ns(CLOCK_MONOTONIC) };
}

void faults_add(struct faults *faults, const char *check, const char *format, ...)
{
	struct fault *fault = &faults->items[faults->count];
	struct error text;
	va_list args;

	if (faults->count == MAX_FAULTS)
		return;
	va_start(args, format);
	vsnprintf(text.text, sizeof(text.text), format, args);
	va_end(args);
	error_write(&text, NULL, "%s", text.text);
	snprintf(fault->check, sizeof(fault->check), "%s", check);
	snprintf(fault->text, sizeof(fault->text), "%.*s", (int)sizeof(fault->text) - 1, text.text);
	faults->count++;
}

void daemon_diagnose(const struct daemon *daemon, struct faults *faults)
{
	for (int i = 0; daemon->services[i]; i++) {
		const struct complaint *complaint = &daemon->complaints[i];
		const struct service *service = daemon->services[i];

		if (complaint->cause.text[0] &&
		    complaint->at_ns + COMPLAINT_NS > time_ns(CLOCK_MONOTONIC))
			faults_add(faults, service->name, "%s: %s", service->name,
				   complaint->cause.text);
		if (daemon->states[i] && service->diagnose)
			service->diagnose(daemon->states[i], faults);
	}
}

bool service_is_wanted(const struct service *service, const struct daemon *daemon,
		       const struct policy *policy)
{
	return service->section ? policy_has_key(policy, service->section)
				: service->wanted(daemon, policy);
}

int daemon_lock(struct daemon *daemon, struct error *err)
{
	struct error cause;
	int ret = instance_lock(&daemon->inst, 0, &cause);

	if (ret == -EBUSY)
		return -EAGAIN;
	return ret ? error_set(err, ret, "%s", cause.text) : 0;
}

void daemon_unlock(struct daemon *daemon)
{
	instance_unlock(&daemon->inst);
}

bool daemon_is_current(const struct daemon *daemon)
{
	return instance_is_current(&daemon->inst);
}

int daemon_check(const struct daemon *daemon, const struct policy *policy, struct error *err)
{
	for (int i = 0; daemon->services[i]; i++) {
		const struct service *service = daemon->services[i];
		const struct policy *running = daemon->states[i] ? daemon->inst.gen->policy : NULL;

		if (service->check && service_is_wanted(service, daemon, policy) &&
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

void daemon_stop(struct daemon *daemon)
{
	for (int i = MAX_SERVICES - 1; i >= 0; i--)
		stop(daemon, i);
}

int daemon_start(struct daemon *daemon, struct error *err)
{
	int first = 0;

	for (int i = 0; daemon->services[i]; i++) {
		const struct service *service = daemon->services[i];
		struct error cause = {};
		int ret;

		if (daemon->states[i])
			continue;
		if (!service_is_wanted(service, daemon, daemon->inst.gen->policy)) {
			daemon_complain(daemon, service, &cause);
			continue;
		}
		ret = service->start(daemon, &daemon->states[i], &cause);
		if (ret)
			daemon->states[i] = NULL;
		/* The later ones may rely on this one. */
		if (ret == -EAGAIN)
			return first ?: ret;
		if (ret && err) {
			first = first ?: error_set(err, ret, "%s: %s", service->name, cause.text);
			continue;
		}
		if (ret)
			first = error_set(&cause, ret, "%s; trying again", cause.text);
		daemon_complain(daemon, service, ret ? &cause : &(struct error){});
	}
	return first;
}

static bool carries_on(const struct daemon *daemon, int index, const struct generation *old)
{
	const struct service *service = daemon->services[index];
	const struct generation *gen = daemon->inst.gen;

	return service_is_wanted(service, daemon, gen->policy) && gen->identity == old->identity &&
	       (!service->follow || service->follow(daemon->states[index], old)) &&
	       (!service->section || policy_same_key(gen->policy, old->policy, service->section));
}

void daemon_follow(struct daemon *daemon, struct instance *inst)
{
	struct instance old = daemon->inst;

	daemon->inst = *inst;
	/* It was only confirmed. The services point into the copy that they have. */
	if (old.gen && old.gen->id == inst->gen->id) {
		daemon->inst.gen = old.gen;
		old.gen = inst->gen;
	} else {
		for (int i = 0; old.gen && daemon->services[i]; i++)
			if (daemon->states[i] && !carries_on(daemon, i, old.gen))
				stop(daemon, i);
	}
	instance_close(&old);
}

void daemon_reread(struct daemon *daemon)
{
	for (int i = 0; daemon->services[i]; i++)
		if (daemon->states[i] && daemon->services[i]->reread)
			daemon->services[i]->reread(daemon->states[i]);
}

int daemon_reopen(struct daemon *daemon, struct error *err)
{
	int ret = 0;

	for (int i = 0; !ret && daemon->services[i]; i++)
		if (daemon->states[i] && daemon->services[i]->reopen)
			ret = daemon->services[i]->reopen(daemon->states[i], err);
	return ret;
}
