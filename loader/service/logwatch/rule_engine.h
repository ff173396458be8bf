/* Judges a log's lines by the rules: a token bucket for each rule and source, in fixed memory. */
#pragma once

#include "accesslog/access_log.h"
#include "service/logwatch/messages.h"

#define RULE_SLOTS 131072
/* After overrunning a rule, a source is not judged by it for so long, or until its penalty ends. */
#define QUIET_NS (10 * NS_PER_S)

struct rule_engine;

typedef void offender_taker(void *context, const struct offender *offender);

struct rule_engine *rule_engine_new(const struct watch_section *watch, offender_taker *take,
				    void *context);
void rule_engine_free(struct rule_engine *rule_engine);

/* @now_ns is the wall clock, at some time after the line was written. */
void rule_engine_line(struct rule_engine *rule_engine, const struct access *access, __u64 now_ns);

/* The host has not spared this offender, so the requests that it was caught for are counted. */
void rule_engine_confirm(struct rule_engine *rule_engine, const struct offender *offender);

/* The paths most often counted since the last call, most first. Returns how many. */
int rule_engine_report(struct rule_engine *rule_engine, struct hits paths[REPORTED_PATHS]);
