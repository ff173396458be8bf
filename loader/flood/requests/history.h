/* A log of any length in fixed memory, from which its busy and its calm times can be told. */
#pragma once

#include "flood/requests/floods.h"

struct request_history *request_history_new(void);
void request_history_free(struct request_history *history);

/* In any order of time. */
void request_history_add(struct request_history *history, const struct access *access);

/* With no @calm log to compare with, it compares the log's busy times with the rest. */
void request_history_examine(struct request_history *history, struct request_history *calm,
			     struct request_finding *finding);
