#include "service/watch.h"

static bool wanted(const struct host *host, const struct policy *policy)
{
	return false;
}

const struct service watch_service = { .name = "watch", .wanted = wanted };

const struct origin_log *watch_origin(const struct host *host)
{
	return NULL;
}
