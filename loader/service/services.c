#include "service/services.h"

#include "service/closer/closer.h"
#include "service/cluster/cluster.h"
#include "service/conn_resync.h"
#include "service/events/events.h"
#include "service/gate/gate.h"
#include "service/logwatch/logwatch.h"
#include "service/metrics/metrics.h"
#include "service/overload/overload.h"
#include "service/queue.h"
#include "service/responder/responder.h"
#include "service/state/state.h"

const struct service *const services[] = {
	&state_service,
	&queue_service,
	&events_service,
	&metrics_service,
	&conn_resync_service,
	&responder_service,
	&gate_service,
	&watch_service,
	&overload_service,
	&closer_service,
	&cluster_service,
	&adaptive_service,
	NULL,
};

_Static_assert(ARRAY_SIZE(services) <= MAX_SERVICES, "too many services");
