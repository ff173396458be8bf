#include "kernel/device/mode.h"

#include <errno.h>
#include <string.h>

#include "kernel/attach/driver.h"
#include "kernel/device/vlan_strip.h"
#include "kernel/host/links.h"

/* What fits one receive buffer. vmxnet3 takes a program with more, and loses the larger frames. */
#define VMXNET3_MAX_NATIVE_MTU 3050

static int check_card(const struct link *card, struct error *err)
{
	if (card->mtu <= VMXNET3_MAX_NATIVE_MTU ||
	    strcmp(driver_of(card->name).name, "vmxnet3") != 0)
		return 0;
	return error_set(err, -EOPNOTSUPP,
			 "in native mode vmxnet3 loses jumbo frames, and the MTU of %s is %u",
			 card->name, card->mtu);
}

/* A native program on a bond runs on its ports, from which no frame can go to the bond's sockets.
 */
static int check_queues(const struct link *link, const struct policy *policy, struct error *err)
{
	for (int i = 0; link_is(link, "bond") && !policy->observe && i < policy->limit_count; i++)
		if (policy->limits[i].queue && !policy->limits[i].observe)
			return error_set(err, -EOPNOTSUPP,
					 "in native mode a bond cannot feed the queue of limit %s",
					 policy->limits[i].name);
	return 0;
}

int mode_check_native(const struct iface *iface, const struct policy *policy, struct error *err)
{
	struct links links;
	int ret = 0;

	links_read(&links);
	for (const struct link *link = links.items; !ret && link < links.items + links.count;
	     link++)
		if (link->ifindex == iface->ifindex)
			ret = check_card(link, err) ?: check_queues(link, policy, err);
		else if (link->master == iface->ifindex)
			ret = check_card(link, err);
	links_free(&links);
	return ret;
}

/* The peer of a veth hands it a tag beside the frame, whatever this end's offloads say. */
static bool hides_tags(const struct iface *iface)
{
	struct links links;
	bool hides = false;

	links_read(&links);
	for (const struct link *link = links.items; link < links.items + links.count; link++)
		hides |= link_is(link, "veth") &&
			 (link->ifindex == iface->ifindex || link->master == iface->ifindex);
	hides = hides && link_has_vlans(&links, iface->ifindex);
	links_free(&links);
	return hides;
}

enum mode mode_choose(const struct iface *iface, const struct policy *policy, enum mode asked,
		      struct error *fell_back)
{
	if (asked != MODE_AUTO)
		return asked;
	if (iface->framing == FRAMING_RAW_IP || (iface->program_id && iface->mode == MODE_GENERIC))
		return MODE_GENERIC;
	if (mode_check_native(iface, policy, fell_back))
		return MODE_GENERIC;
	if (iface->program_id)
		return MODE_NATIVE;
	if (!policy_resends_frames(policy) || !hides_tags(iface))
		return MODE_AUTO;
	error_write(fell_back, NULL, "in native mode a veth sends answers without their VLAN tags");
	return MODE_GENERIC;
}
