#include "commands/bans/targets.h"

#include <errno.h>

#include "base/util.h"

static int collect(void *ranges, const struct range *range, struct error *err)
{
	if (((struct ranges *)ranges)->count == MAX_LIST_ENTRIES)
		return error_set(err, -E2BIG, "more than %d addresses", MAX_LIST_ENTRIES);
	ranges_add(ranges, range);
	return 0;
}

static void add_typed(struct targets *targets, struct range range)
{
	struct prefix client = prefix_as_client(prefix_of(range.first, range.ipv6, 128));

	if (client.ipv6 != range.ipv6 && !address_compare(range.first, range.last)) {
		ranges_add(&targets->nat64, &range);
		range = prefix_range(&client);
	}
	ranges_add(&targets->typed, &range);
}

int targets_read(const struct args *args, int first, struct targets *targets)
{
	struct range range;
	struct error err;

	*targets = (struct targets){};
	if (first == args->operand_count && !args->from) {
		error_set(&err, -EINVAL, "give an address, or --from FILE");
		return misuse(&err);
	}
	for (int i = first; i < args->operand_count; i++) {
		if (range_parse(args->operands[i], &range, &err))
			return misuse(&err);
		add_typed(targets, range);
	}
	if (args->from && list_read(args->from, collect, &targets->read, &err))
		return fail(&err);
	ranges_sort(&targets->typed);
	ranges_sort(&targets->read);
	return EXIT_SUCCESS;
}

void targets_free(struct targets *targets)
{
	free(targets->typed.items);
	free(targets->nat64.items);
	free(targets->read.items);
}
