/* What a device and its driver do beside running the program. */
#pragma once

#include "kernel/attach/iface.h"
#include "policy/policy.h"

struct driver {
	char name[32];	 /* empty if it does not say */
	__u32 rx_queues; /* 0 if it does not say */
	bool gro, lro;
	bool up;
};

struct driver driver_of(const char *ifname);

/* Whether a new program restarts the link, by what Linux 6.12's source says. */
bool driver_restarts(const char *driver, bool was_native, bool native);

/* Refuses a device whose packets the program cannot read, or on which @policy cannot act. */
int driver_check_framing(const struct iface *iface, const struct policy *policy, struct error *err);

/* Fails, with the cause and its remedy, if frames that XDP redirects to @target will be lost. */
int driver_check_target(const char *target, enum mode mode, struct error *err);

/* The ports of a bridge or a bond. Returns how many, up to @room. */
int driver_list_ports(__u32 master, __u32 *ifindexes, int room);

/* After a detach: has the card, or a bond's, take up what its driver gave up for the program. */
void driver_resume_offloads(const struct iface *iface);
