#include "service/auditor.h"
#include "service/cluster.h"
#include "service/events.h"
#include "service/governor.h"
#include "service/metrics.h"
#include "service/queue.h"
#include "service/responder.h"
#include "service/state.h"
#include "service/watch.h"

const struct service *const services[] = {
	&state_service,	    &queue_service, &events_service,   &metrics_service, &auditor_service,
	&responder_service, &watch_service, &governor_service, &cluster_service,
};

const int service_count = ARRAY_SIZE(services);

_Static_assert(ARRAY_SIZE(services) <= MAX_SERVICES, "too many services");
