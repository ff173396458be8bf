#include "service/metrics.h"

static bool wanted(const struct host *host, const struct policy *policy)
{
	return false;
}

const struct service metrics_service = { .name = "metrics", .wanted = wanted };
