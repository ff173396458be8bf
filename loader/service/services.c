#include "service/services.h"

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
	&survey_service,
	&resolver_service,
	&triage_service,
	&adaptive_service,
	&notify_service,
	&attacks_service,
	&health_service,
	NULL,
};

_Static_assert(ARRAY_SIZE(services) <= MAX_SERVICES, "too many services");
