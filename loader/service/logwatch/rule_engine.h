/* Judges a log's lines by the rules: a token bucket for each rule and source, in fixed memory. */
#pragma once

#include "accesslog/access_log.h"
#include "service/logwatch/messages.h"

#define RULE_SLOTS 131072
/* After overrunning a rule, a source is not judged by it for so long, or until its penalty ends. */
#define QUIET_NS (10 * NS_PER_S)

struct judge;

typedef void culprit_taker(void *context, const struct culprit *culprit);

struct judge *judge_new(const struct watch_section *watch, culprit_taker *take, void *context);
void judge_free(struct judge *judge);

/* @now_ns is the wall clock, at some time after the line was written. */
void judge_line(struct judge *judge, const struct access *access, __u64 now_ns);

/* The host has not spared this culprit, so the requests that it was caught for are counted. */
void judge_confirm(struct judge *judge, const struct culprit *culprit);

/* The paths most often counted since the last call, most first. Returns how many. */
int judge_report(struct judge *judge, struct path_hits paths[REPORTED_PATHS]);
