#pragma once

#include "service/daemon.h"

/* It sends the daemon a struct request_finding each second. */
int triage_work(const struct policy *policy, struct event_base *loop, struct error *err);
