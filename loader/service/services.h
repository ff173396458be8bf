/* Every service that `run` can host. */
#pragma once

#include "service/daemon.h"

/* In the order in which they start. It ends with NULL. */
extern const struct service *const services[];

extern const struct service survey_service;
extern const struct service adaptive_service;
extern const struct service attacks_service;
extern const struct service closer_service;
extern const struct service cluster_service;
extern const struct service conn_resync_service;
extern const struct service events_service;
extern const struct service gate_service;
extern const struct service health_service;
extern const struct service metrics_service;
extern const struct service notify_service;
extern const struct service overload_service;
extern const struct service queue_service;
extern const struct service resolver_service;
extern const struct service responder_service;
extern const struct service state_service;
extern const struct service triage_service;
extern const struct service watch_service;
