#include "service/health.h"

#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "kernel/attach/driver.h"
#include "kernel/device/mode.h"
#include "kernel/device/vlan_strip.h"
#include "kernel/state/cluster_sync.h"
#include "kernel/state/control.h"
#include "kernel/state/counters.h"
#include "kernel/state/group_tries.h"
#include "kernel/state/rates.h"
#include "kernel/tcp/conn_resync.h"
#include "kernel/tcp/containers.h"
#include "kernel/tcp/divert.h"
#include "kernel/tcp/flows.h"
#include "kernel/tcp/sock_diag.h"

/* So many connections were admitted, and none was seen to end in a container. */
#define UNSEEN_HANDSHAKES 5

/* Both features see only the handshakes that end on this host. @leaves: what it forwards does not.
 */
static void check_handshakes(const struct limit *limit, const struct iface *iface, bool leaves,
			     struct faults *faults)
{
	const struct match *match = &limit->classes[0].match;
	bool open = limit->count == COUNT_OPEN_CONNECTIONS;
	const char *why;

	if (!open && !limit_verifies_penalty(limit))
		return;
	/* This one sees them on the wire. */
	if (limit->action == ACTION_VERIFY && limit->count == COUNT_CONNECTIONS)
		return;
	if (match_has_protocol(match, IPPROTO_TCP) && sockets_serve(IPPROTO_TCP, &match->ports))
		return;
	if (!match_has_protocol(match, IPPROTO_TCP))
		why = "it matches no TCP";
	else if (!open && match_has_protocol(match, IPPROTO_UDP) &&
		 sockets_serve(IPPROTO_UDP, &match->ports))
		why = "only UDP is served on its ports";
	else if (leaves)
		why = "its traffic is forwarded to another machine, or has its source translated";
	else
		return;

	if (open)
		faults_add(faults, "handshakes",
			   "limit %s counts no open connection: %s; attach where the server is, or "
			   "count connections",
			   limit->name, why);
	else
		faults_add(faults, "handshakes",
			   "limit %s: its penalty can never fire, since it waits for TCP "
			   "handshakes and %s; write 'trust: any' if sources cannot be forged, or "
			   "remove the penalty",
			   limit->name, why);
}

/* Whether the responder will listen there is for the service to say. */
static void check_listener(const struct policy *policy, const struct limit *limit,
			   struct faults *faults)
{
	struct ports port = { .ranges = { { limit->divert_port, limit->divert_port } },
			      .count = 1 };
	char any[32];

	snprintf(any, sizeof(any), "[::]:%u", limit->divert_port);
	if (!responder_occupies(&policy->responder, any) && !sockets_serve(IPPROTO_TCP, &port))
		faults_add(faults, "divert",
			   "limit %s: nothing listens on port %u, so what it diverts is dropped; "
			   "start that server, or add a responder",
			   limit->name, limit->divert_port);
}

/* A gate's ban would miss a site on other ports, and cost a request's work each time. */
static void check_site_ports(const struct policy *policy, const struct limit *limit,
			     const struct iface *iface, struct faults *faults)
{
	if (limit->penalty.after && limit->penalty.group < 0 && !iface_forwards(iface) &&
	    !sockets_serve(IPPROTO_TCP, &policy->gate.ports))
		faults_add(
			faults, "gate",
			"limit %s: nothing listens on the ports that its bans cover; start the web "
			"server, or name its ports in the gate's \"ports\"",
			limit->name);
}

static void check_stripping(void *faults, const char *device, enum vlan_strip state)
{
	if (state == VLAN_STRIP_OVERRULED)
		faults_add(faults, "answers",
			   "%s strips VLAN tags again, so answers leave without theirs; run "
			   "'ethtool -K %s rxvlan off', or attach again",
			   device, device);
	else if (state == VLAN_STRIP_FIXED)
		faults_add(
			faults, "answers",
			"%s always strips VLAN tags, so answers leave without theirs; attach with "
			"--mode generic",
			device);
}

static void check_device(const struct policy *policy, const struct iface *iface,
			 struct faults *faults)
{
	struct error err;

	if (!strcmp(driver_of(iface->name).name, "bridge") &&
	    driver_list_ports(iface->ifindex, (__u32[2]){}, 2) > 1)
		faults_add(faults, "bridge",
			   "%s is a bridge, and what it bridges between its ports never meets the "
			   "limiter; attach to the port that faces the clients",
			   iface->name);
	vlan_strip_survey(iface, policy, check_stripping, faults);
	if (iface->program_id && iface->mode == MODE_NATIVE &&
	    mode_check_native(iface, policy, &err))
		faults_add(faults, "mode", "%s; run 'xdplimit attach %s --mode generic'", err.text,
			   iface->name);
}

static bool leaves_host(const struct generation *gen, const struct iface *iface, int limit)
{
	struct totals totals;
	struct error ignored;

	if (gen && containers_were_seen(gen))
		return false;
	return !containers_exist(iface->ifindex) ||
	       (gen && !counters_read(gen, &totals, &ignored) &&
		totals.limits[limit].passed.packets >= UNSEEN_HANDSHAKES);
}

/* @gen is NULL for a policy that has only just been attached. */
static void check_policy(const struct policy *policy, const struct generation *gen,
			 const struct iface *iface, const struct service *const *services,
			 bool served, struct faults *faults)
{
	struct error err;

	faults->count = 0;
	for (; !served && *services; services++)
		if ((*services)->without && service_is_wanted(*services, NULL, policy))
			faults_add(faults, "service",
				   "no 'xdplimit run' %s; start it, as with 'systemctl start "
				   "xdplimit@%s'",
				   (*services)->without, iface->name);
	check_device(policy, iface, faults);

	for (const struct limit *limit = policy->limits;
	     limit < policy->limits + policy->limit_count; limit++) {
		if (limit->observe || policy->observe)
			continue;
		check_handshakes(limit, iface,
				 iface_forwards(iface) &&
					 leaves_host(gen, iface, (int)(limit - policy->limits)),
				 faults);
		if (limit->at == AT_GATE && served)
			check_site_ports(policy, limit, iface, faults);
		if (limit->action == ACTION_DIVERT)
			check_listener(policy, limit, faults);
		if (limit->action == ACTION_REDIRECT &&
		    driver_check_target(limit->redirect, iface->mode, &err))
			faults_add(faults, "redirect", "limit %s: what it redirects is dropped: %s",
				   limit->name, err.text);
	}
}

void health_foresee(const struct policy *policy, const struct iface *iface,
		    const struct service *const *services, bool served, struct faults *faults)
{
	check_policy(policy, NULL, iface, services, served, faults);
}

static void check_bursts(const struct instance *inst, struct faults *faults)
{
	const struct policy *policy = inst->gen->policy;
	__u32 frame_bytes = inst->iface.frame_bytes;
	struct rate_class cls;
	struct error ignored;

	for_each_joined(place, &inst->joined)
		frame_bytes = MAX(frame_bytes, inst->joined.ifaces[place].frame_bytes);
	for (int i = 0; i < policy->limit_count; i++)
		if (policy->limits[i].count == COUNT_BYTES &&
		    !rate_class_read_effective(inst->gen, i, 0, &cls, &ignored) && cls.burst &&
		    cls.burst < frame_bytes)
			faults_add(faults, "burst",
				   "limit %s: its burst is smaller than a frame; raise it to at "
				   "least %u",
				   policy->limits[i].name, frame_bytes);
}

static void check_tries(const struct generation *gen, struct faults *faults)
{
	for (int i = 0; i < gen->policy->group_count; i++)
		if (group_trie_spans_ipv4(gen, i))
			faults_add(faults, "groups",
				   "group %s: an IPv6 prefix in its map covers all of IPv4 too; "
				   "write a 0 for ::ffff:0:0/96",
				   gen->policy->groups[i].name);
}

static void check_joined(const struct instance *inst, struct faults *faults)
{
	for_each_joined(place, &inst->joined) {
		const struct iface *iface = &inst->joined.ifaces[place];
		const char *name = iface->name;

		if (inst->joined.states[place] == JOIN_ATTACHED)
			check_device(inst->gen->policy, iface, faults);
		else if (!iface->ifindex)
			faults_add(faults, "interface",
				   "%s is joined, but there is no such interface; 'xdplimit detach "
				   "%s' forgets it",
				   name, name);
		else
			faults_add(faults, "interface",
				   "%s is not protected: %s; 'xdplimit attach %s' puts it back, "
				   "and 'xdplimit detach %s' forgets it",
				   name,
				   inst->joined.states[place] == JOIN_OFF
					   ? "it was taken off the hook"
					   : "the interface was recreated",
				   name, name);
	}
}

static void check_service(const struct instance *inst, struct faults *faults)
{
	bool alone = inst->gen->policy->cluster.name[0] && !cluster_is_connected(inst->gen);
	struct faults told;

	if (!control_read_faults(inst->gen, &told))
		faults_add(faults, "service",
			   "'xdplimit run' is stopped or stuck; restart it, as with 'systemctl "
			   "restart xdplimit@%s'",
			   inst->iface.name);
	for (__u64 i = 0; i < told.count; i++) {
		faults_add(faults, told.items[i].check, "%s", told.items[i].text);
		alone &= strcmp(told.items[i].check, "cluster") != 0;
	}
	if (alone)
		faults_add(faults, "cluster",
			   "Redis does not answer; this node limits alone until it does");
}

void health_check(const struct instance *inst, const struct service *const *services, bool served,
		  struct faults *faults)
{
	const char *name = inst->iface.name;
	struct error err;

	check_policy(inst->gen->policy, inst->gen, &inst->iface, services, served, faults);
	if (served)
		check_service(inst, faults);
	if (inst->unrepaired.text[0])
		faults_add(faults, "hooks",
			   "%s; any xdplimit command tries again once that is mended",
			   inst->unrepaired.text);
	if (generation_check_whole(inst->gen, &err))
		faults_add(faults, "hooks", "%s; run 'xdplimit attach %s'", err.text, name);
	if (divert_misses_filter(inst->gen))
		faults_add(faults, "divert",
			   "diverted SYNs do not reach our tc filter, and are dropped; make each "
			   "program and filter that comes before it on %s pass them on (see "
			   "'bpftool net' and 'tc filter show dev %s ingress')",
			   name, name);
	if (divert_loses_to_nat(inst->gen))
		faults_add(faults, "divert",
			   "NAT takes diverted SYNs from their listener, so they are refused; "
			   "divert to the responder, or have that listener set IP_TRANSPARENT");
	if (flows_miss_egress(inst->gen))
		faults_add(faults, "egress",
			   "what this host sends does not reach our tc filter, so few packets "
			   "count as "
			   "strays; make whatever comes before the filter on %s pass them on (see "
			   "'bpftool net')",
			   name);
	check_joined(inst, faults);
	check_bursts(inst, faults);
	check_tries(inst->gen, faults);
}
