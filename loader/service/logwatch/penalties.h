/* Turns the worker's offenders into bans and memberships, and reports them. */
#pragma once

#include "service/logwatch/messages.h"
#include "service/metrics/exposition.h"
#include "service/worker.h"

struct penalties {
	struct daemon *daemon;
	const struct service *service; /* in whose name it complains */
	struct watch_message waiting;  /* offenders that have passed their checks so far */
	__u64 imposed[MAX_RULES], observed[MAX_RULES], spared[MAX_RULES], lost[MAX_RULES];
	__u64 unreported;
	struct error proxy; /* the last sign that the log names a proxy, and not its clients */
	__u64 proxy_until_ns;
};

/* Both take a message as it came from the worker. */
void penalties_queue(struct penalties *penalties, struct worker *worker,
		     const struct watch_message *message);
void penalties_report(struct penalties *penalties, const struct watch_message *message);

/* Imposes those that wait, or leaves them waiting if the policy is being changed. */
void penalties_impose(struct penalties *penalties, struct worker *worker);

void penalties_measure(const struct penalties *penalties, struct exposition *out);
