/*
 * A card takes the VLAN tag off a frame before native XDP sees it, so an answer, or a packet that
 * has waited in a queue, would go on without its tag. Where tags may come, that offload is turned
 * off while the program runs, on the interface or on a bond's ports.
 *
 * Each change is noted first in an altname of the device. The note lasts exactly as long as the
 * setting does, whatever becomes of the process, the pins, the device's name or its bond.
 */
#pragma once

#include "kernel/attach/iface.h"
#include "policy/policy.h"

enum vlan_strip {
	VLAN_STRIP_HARMLESS,
	VLAN_STRIP_DUE,	       /* vlan_strip_follow() will turn it off */
	VLAN_STRIP_TURNED_OFF, /* it has */
	VLAN_STRIP_OVERRULED,  /* somebody has turned it on again, or the driver has kept it on */
	VLAN_STRIP_FIXED,      /* the card cannot do otherwise */
};

typedef void vlan_strip_visitor(void *context, const char *device, enum vlan_strip state);

/* Visits each device whose stripping matters to @policy on @iface, in its mode. */
void vlan_strip_survey(const struct iface *iface, const struct policy *policy,
		       vlan_strip_visitor *visit, void *context);

/* Turns it off where that is due, and on again where it no longer matters. */
int vlan_strip_follow(const struct iface *iface, const struct policy *policy, struct error *err);

/* Has the next vlan_strip_follow() turn it off even where it was overruled. */
void vlan_strip_insist(__u32 ifindex);

/* Turns on what was turned off for @ifindex, which may be 0, or for an interface that has gone. */
void vlan_strip_restore(__u32 ifindex);

/* Whether @policy sends back, or hands to the stack again, frames that it has taken. */
bool policy_resends_frames(const struct policy *policy);
