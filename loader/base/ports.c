#include "base/ports.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/util.h"

int ports_insert(struct ports *ports, struct port_range range, struct error *err)
{
	struct port_range *ranges = ports->ranges;
	int start = 0, end;

	while (start < ports->count && ranges[start].last + 1 < range.first)
		start++;
	/* Ranges from @start up to @end touch the new one, which swallows them. */
	for (end = start; end < ports->count && ranges[end].first <= range.last + 1; end++) {
		range.first = MIN(range.first, ranges[end].first);
		range.last = MAX(range.last, ranges[end].last);
	}
	if (end == start && ports->count == MAX_PORT_RANGES)
		return error_set(err, -E2BIG, "more than %d separate ports or ranges",
				 MAX_PORT_RANGES);
	memmove(ranges + start + 1, ranges + end, (ports->count - end) * sizeof(*ranges));
	ranges[start] = range;
	ports->count += 1 - (end - start);
	memset(ranges + ports->count, 0, (MAX_PORT_RANGES - ports->count) * sizeof(*ranges));
	return 0;
}

int ports_add(struct ports *ports, const char *text, struct error *err)
{
	char *copy = must(strdup(text)), *rest = copy;
	int ret = 0;

	while (!ret && rest) {
		struct port_range range;

		ret = port_range_parse(strsep(&rest, ","), &range, err);
		if (!ret)
			ret = ports_insert(ports, range, err);
	}
	free(copy);
	return ret;
}

int ports_parse(const char *text, struct ports *ports, struct error *err)
{
	*ports = (struct ports){};
	return strcasecmp(text, "all") ? ports_add(ports, text, err) : 0;
}

bool ports_contain(const struct ports *ports, __u16 port)
{
	for (int i = 0; i < ports->count; i++)
		if (port >= ports->ranges[i].first && port <= ports->ranges[i].last)
			return true;
	return !ports->count;
}
