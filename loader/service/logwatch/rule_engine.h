/* Judges a log's lines by the rules: a token bucket for each rule and source, in fixed memory. */
#pragma once

#include "accesslog/access_log.h"
#include "service/logwatch/messages.h"

#define RULE_SLOTS 131072
/* After overrunning a rule, a source is not judged by it for so long, or until its penalty ends. */
#define QUIET_NS (10 * NS_PER_S)

struct rule_engine;

typedef void offender_taker(void *context, const struct offender *offender);

/* Free it. */
struct rule_engine *rule_engine_new(const struct watch_section *watch, offender_taker *take,
				    void *context);

/* @now_ns is the wall clock, some time after the line was written. Returns its access_path(). */
struct slice rule_engine_line(struct rule_engine *rule_engine, const struct access *access,
			      __u64 now_ns);

/* The host has not spared this offender, so the requests that it was caught for are counted. */
void rule_engine_confirm(struct rule_engine *rule_engine, const struct offender *offender);

/* The paths most counted since the last call, most first, never overcounted. Returns how many. */
int rule_engine_report(struct rule_engine *rule_engine, struct hits paths[REPORTED_PATHS]);
