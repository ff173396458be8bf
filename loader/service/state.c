#include "service/state.h"

static bool wanted(const struct host *host, const struct policy *policy)
{
	return false;
}

const struct service state_service = { .name = "state", .wanted = wanted };
