#include "service/events.h"

static bool wanted(const struct host *host, const struct policy *policy)
{
	return false;
}

const struct service events_service = { .name = "events", .wanted = wanted };
