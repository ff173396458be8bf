#include "service/events.h"
#include "service/metrics.h"
#include "service/state.h"

const struct service *const services[] = {
	&state_service,
	&events_service,
	&metrics_service,
};

const int service_count = ARRAY_SIZE(services);

_Static_assert(ARRAY_SIZE(services) <= MAX_SERVICES, "too many services");
