/* The daemon's half of protecting an origin. The gate's service calls it. */
#pragma once

#include "service/daemon.h"
#include "service/origin/origin.h"

/* Starts as zeros. */
struct strain {
	struct origin_report latest;
	__u64 served, shed;
};

static inline bool origin_is_protected(const struct policy *policy)
{
	return policy->adaptive.on && policy->gate.listener.listen[0];
}

/* A new descriptor for what has been learnt, which outlasts the gate's workers and policies. */
int strain_open_memory(struct error *err);

/* @report comes from the worker, each second. */
void strain_read(struct strain *strain, struct daemon *daemon, const struct origin_report *report);
bool strain_is_controlled(const struct strain *strain, const struct policy *policy);
void strain_diagnose(const struct strain *strain, const struct policy *policy,
		     struct faults *faults);
void strain_measure(const struct strain *strain, struct exposition *out);
