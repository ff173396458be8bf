#include "kernel/device/vlan_strip.h"

#include <linux/rtnetlink.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "kernel/device/offload.h"
#include "kernel/host/links.h"
#include "kernel/netlink.h"

/* The interface that it was done for, the device that bears the note, and what was turned off. */
#define NOTE_FORMAT "xdplimit.%u.%u.%s"
#define OVERRULED "overruled"

/* For 802.1Q and 802.1ad. Some drivers change them only together. */
static const char *const strippers[] = { "rx-vlan-hw-parse", "rx-vlan-stag-hw-parse" };

bool policy_resends_frames(const struct policy *policy)
{
	bool resends = policy->adaptive.on;

	for (const struct limit *limit = policy->limits;
	     limit < policy->limits + policy->limit_count; limit++)
		resends |= !limit->observe && (limit->action == ACTION_VERIFY ||
					       limit->action == ACTION_RESET || limit->queue);
	return resends && !policy->observe;
}

static bool matters(const struct iface *iface, const struct policy *policy)
{
	return iface->mode != MODE_GENERIC && policy_resends_frames(policy);
}

/* Whether @link takes frames off the wire for @owner, and some of those may have tags. */
static bool feeds_tags(const struct links *links, const struct link *link, __u32 owner)
{
	bool is_port = link->master == owner && !link_is(links_find(links, owner), "bridge");

	if (!is_port && (link->ifindex != owner || link_is(link, "bond")))
		return false;
	return link_has_vlans(links, owner) || link_is_bridged(links, owner);
}

static bool has_note(const struct links *links, const struct link *link, __u32 owner,
		     const char *what)
{
	char note[ALTNAME_BYTES];

	snprintf(note, sizeof(note), NOTE_FORMAT, owner, link->ifindex, what);
	for (size_t i = 0; i < links->altname_count; i++)
		if (!strcmp(links->altnames[i].text, note))
			return true;
	return false;
}

/* @type is RTM_NEWLINKPROP or RTM_DELLINKPROP. */
static int change_altname(__u16 type, __u32 ifindex, const char *text)
{
	__u32 buffer[NETLINK_REQUEST_WORDS];
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
	struct ifinfomsg *link = mnl_nlmsg_put_extra_header(request, sizeof(*link));
	struct nlattr *list = mnl_attr_nest_start(request, IFLA_PROP_LIST);

	request->nlmsg_type = type;
	link->ifi_index = (int)ifindex;
	mnl_attr_put_strz(request, IFLA_ALT_IFNAME, text);
	mnl_attr_nest_end(request, list);
	return netlink_ask(NETLINK_ROUTE, request, NLM_F_ACK, NULL, NULL);
}

static int change_note(__u16 type, const struct link *link, __u32 owner, const char *what)
{
	char note[ALTNAME_BYTES];

	snprintf(note, sizeof(note), NOTE_FORMAT, owner, link->ifindex, what);
	return change_altname(type, link->ifindex, note);
}

/* Of one offload. */
static enum vlan_strip state_of(const struct links *links, const struct link *link, __u32 owner,
				const char *stripper)
{
	struct offload offload = offload_read(link->name, stripper);
	bool noted = has_note(links, link, owner, stripper);

	if (!offload.on)
		return noted ? VLAN_STRIP_TURNED_OFF : VLAN_STRIP_HARMLESS;
	if (!offload.changeable)
		return VLAN_STRIP_FIXED;
	if (noted || has_note(links, link, owner, OVERRULED))
		return VLAN_STRIP_OVERRULED;
	return VLAN_STRIP_DUE;
}

void vlan_strip_survey(const struct iface *iface, const struct policy *policy,
		       vlan_strip_visitor *visit, void *context)
{
	struct links links;

	if (!matters(iface, policy))
		return;
	links_read(&links);
	for (const struct link *link = links.items; link < links.items + links.count; link++) {
		enum vlan_strip worst = VLAN_STRIP_HARMLESS;

		if (!feeds_tags(&links, link, iface->ifindex))
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(strippers); i++)
			worst = MAX(worst, state_of(&links, link, iface->ifindex, strippers[i]));
		visit(context, link->name, worst);
	}
	links_free(&links);
}

static int turn_off(const struct links *links, const struct link *link, __u32 owner)
{
	enum vlan_strip states[ARRAY_SIZE(strippers)];
	int ret = 0;

	for (size_t i = 0; i < ARRAY_SIZE(strippers); i++)
		states[i] = state_of(links, link, owner, strippers[i]);
	for (size_t i = 0; !ret && i < ARRAY_SIZE(strippers); i++)
		if (states[i] == VLAN_STRIP_DUE)
			ret = change_note(RTM_NEWLINKPROP, link, owner, strippers[i])
				      ?: offload_request(link->name, strippers[i], false);
	return ret;
}

/* A note that a device's offload was turned off, or that this was overruled. */
struct strip_note {
	const char *text;
	const struct link *link;
	__u32 owner;
	const char *what;
};

static bool note_parse(const struct links *links, size_t index, struct strip_note *note)
{
	const struct altname *altname = &links->altnames[index];
	int prefix = 0;

	*note = (struct strip_note){ altname->text, links_find(links, altname->ifindex) };
	/* NOLINTNEXTLINE(cert-err34-c): a number out of range names no interface */
	sscanf(altname->text, "xdplimit.%u.%*u.%n", &note->owner, &prefix);
	note->what = altname->text + prefix;
	return prefix;
}

static void note_undo(const struct strip_note *note)
{
	if (!strcmp(note->what, OVERRULED) || !offload_request(note->link->name, note->what, true))
		change_altname(RTM_DELLINKPROP, note->link->ifindex, note->text);
}

/* Undoes what is not @needed for @owner any more. What was overruled is no longer ours to undo. */
static void review_notes(const struct links *links, __u32 owner, bool needed)
{
	struct strip_note note;

	for (size_t i = 0; i < links->altname_count; i++) {
		if (!note_parse(links, i, &note) ||
		    (note.owner != owner && links_find(links, note.owner)))
			continue;
		if (note.owner != owner || !needed || !feeds_tags(links, note.link, owner)) {
			note_undo(&note);
		} else if (offload_read(note.link->name, note.what).on) {
			change_note(RTM_NEWLINKPROP, note.link, owner, OVERRULED);
			note_undo(&note);
		}
	}
}

int vlan_strip_follow(const struct iface *iface, const struct policy *policy, struct error *err)
{
	bool needed = matters(iface, policy);
	struct links links;
	int ret = 0;

	/* Half a list would make interfaces look gone. */
	if (links_read(&links))
		goto out;
	review_notes(&links, iface->ifindex, needed);
	for (const struct link *link = links.items; link < links.items + links.count; link++) {
		int failure = needed && feeds_tags(&links, link, iface->ifindex)
				      ? turn_off(&links, link, iface->ifindex)
				      : 0;

		if (failure)
			ret = error_system(err, failure, "%s: cannot turn off VLAN stripping",
					   link->name);
	}
out:
	links_free(&links);
	return ret;
}

void vlan_strip_insist(__u32 ifindex)
{
	struct strip_note note;
	struct links links;

	links_read(&links);
	for (size_t i = 0; i < links.altname_count; i++)
		if (note_parse(&links, i, &note) && note.owner == ifindex &&
		    (!strcmp(note.what, OVERRULED) || offload_read(note.link->name, note.what).on))
			note_undo(&note);
	links_free(&links);
}

void vlan_strip_restore(__u32 ifindex)
{
	struct links links;

	if (!links_read(&links))
		review_notes(&links, ifindex, false);
	links_free(&links);
}
