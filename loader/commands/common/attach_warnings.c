#include "commands/common/attach_warnings.h"

#include <netinet/in.h>

#include "commands/common/command.h"
#include "commands/common/ssh_session.h"
#include "kernel/attach/driver.h"
#include "kernel/device/vlan_strip.h"
#include "kernel/dynset/members.h"
#include "kernel/host/links.h"
#include "service/health.h"
#include "service/services.h"

static bool covers_session(const struct limit *limit, const struct session *session, __u32 groups)
{
	const struct match *match = &limit->classes[0].match;

	if (limit->observe || (limit->count != COUNT_PACKETS && limit->count != COUNT_BYTES))
		return false;
	if (!match_has_protocol(match, IPPROTO_TCP) || match->established == CONDITION_FALSE ||
	    match->fragment == CONDITION_TRUE || match->tcp_flags.set & TCP_F_SYN)
		return false;
	return match_admits_source(match, &session->client, groups) &&
	       (!match->ports.count || ports_contain(&match->ports, session->port)) &&
	       (!match->source_ports.count ||
		ports_contain(&match->source_ports, session->client_port));
}

static void warn_about_session(const struct generation *gen)
{
	const struct members lists = { .gen = gen, .groups = ~0ULL };
	const struct policy *policy = gen->policy;
	struct session session;
	struct error ignored;
	__u64 listed;

	if (policy->observe || !session_find(&session))
		return;
	if (members_groups_of(&lists, &session.wire, &listed, &ignored) || listed & policy->allow)
		return;
	if (listed & policy->deny)
		notice("warning: group %s is denied, and holds your SSH session (%s)",
		       policy->groups[__builtin_ctzll(listed & policy->deny)].name,
		       prefix_format(&session.client).text);
	for (int i = 0; i < policy->limit_count; i++)
		if (covers_session(&policy->limits[i], &session, listed))
			notice("warning: limit %s also covers your SSH session (%s to port %u)",
			       policy->limits[i].name, prefix_format(&session.client).text,
			       session.port);
}

/* MODE_AUTO if that is for the driver to say. */
static enum mode coming_mode(const struct iface *iface, enum mode asked)
{
	return asked == MODE_AUTO && iface->program_id ? iface->mode : asked;
}

/* A bond hands a native program to each of its ports, and they restart one after another. */
static void warn_about_restarts(const struct iface *iface, bool was_native, bool native)
{
	struct links links;
	bool is_bond;

	links_read(&links);
	is_bond = link_is(links_find(&links, iface->ifindex), "bond");
	for (const struct link *link = links.items; link < links.items + links.count; link++) {
		struct driver driver;

		if ((is_bond ? link->master : link->ifindex) != iface->ifindex)
			continue;
		driver = driver_of(link->name);
		if (driver_restarts(driver.name, was_native, native))
			notice("warning: %s: its driver, %s, restarts the link for this, and loses "
			       "every packet for up to a few seconds",
			       link->name, driver.name);
	}
	links_free(&links);
}

static void warn_about_link(const struct iface *iface, enum mode asked)
{
	bool was_native = iface->program_id && iface->mode == MODE_NATIVE;
	bool native = coming_mode(iface, asked) != MODE_GENERIC;
	struct driver driver = driver_of(iface->name);

	warn_about_restarts(iface, was_native, native);
	if (!native && (was_native || !iface->program_id) && (driver.gro || driver.lro))
		notice("warning: %s: generic mode turns off its %s, which slows receiving%s",
		       iface->name,
		       !driver.lro  ? "GRO"
		       : driver.gro ? "GRO and LRO"
				    : "LRO",
		       driver.lro ? "; after a detach, 'ethtool -K' turns LRO on again" : "");
}

void warn_about_driver(const struct instance *inst, const struct change *change)
{
	const struct joined *joined = &inst->joined;

	if (!change->new_program)
		return;
	warn_about_link(&inst->iface, change->mode);
	for_each_joined(place, joined)
		if (joined->states[place] == JOIN_ATTACHED)
			warn_about_link(&joined->ifaces[place], MODE_AUTO);
		else if (joined->states[place] == JOIN_JOINING)
			warn_about_link(&joined->ifaces[place], change->join_mode);
}

void warn_before_swap(const struct instance *inst, const struct change *change,
		      const struct generation *gen)
{
	warn_about_session(gen);
	warn_about_driver(inst, change);
}

static void tell_of_stripping(void *context, const char *device, enum vlan_strip state)
{
	if (state == VLAN_STRIP_DUE || state == VLAN_STRIP_TURNED_OFF)
		notice("%s: VLAN stripping (rxvlan) %s turned off, so that answers keep their "
		       "tags; "
		       "detach turns it on again",
		       device, state == VLAN_STRIP_DUE ? "would be" : "is");
}

void warn_after_swap(const struct instance *inst, const struct change *change,
		     const struct policy *policy)
{
	bool served = change->unattended || instance_has_service(inst);
	struct iface iface = inst->iface;
	struct faults faults;

	if (change->dry_run)
		iface.mode = coming_mode(&iface, change->mode);
	vlan_strip_survey(&iface, policy, tell_of_stripping, NULL);
	for_each_joined(place, &inst->joined)
		if (inst->joined.states[place] == JOIN_ATTACHED)
			vlan_strip_survey(&inst->joined.ifaces[place], policy, tell_of_stripping,
					  NULL);
	health_foresee(policy, &iface, services, served, &faults);
	for (__u64 i = 0; i < faults.count; i++)
		notice("warning: %s", faults.items[i].text);
	if (inst->unrepaired.text[0])
		notice("warning: %s", inst->unrepaired.text);
	if (change->stops_service)
		notice("warning: the running service is of an older version, and now stops; "
		       "restart it, as with 'systemctl restart xdplimit@%s'",
		       iface.name);
}
