/* Choosing generic mode where a driver would take a native program, and then lose packets. */
#pragma once

#include "kernel/attach/iface.h"
#include "policy/policy.h"

/* Fails, with the reason, if native mode would cost @iface traffic that @policy admits. */
int mode_check_native(const struct iface *iface, const struct policy *policy, struct error *err);

/*
 * The mode to put @policy on in, or MODE_AUTO if that is for the driver to say. Where that is
 * generic though native was to be had, it says why in @fell_back.
 */
enum mode mode_choose(const struct iface *iface, const struct policy *policy, enum mode asked,
		      struct error *fell_back);
