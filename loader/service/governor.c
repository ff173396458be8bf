#include "service/governor.h"

static bool wanted(const struct host *host, const struct policy *policy)
{
	return false;
}

const struct service governor_service = { .name = "governor", .wanted = wanted };
