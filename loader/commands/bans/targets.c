#include <errno.h>

#include "base/util.h"
#include "commands/bans/bans.h"

static int collect(void *ranges, const struct range *range, struct error *err)
{
	if (((struct ranges *)ranges)->count == MAX_LIST_ENTRIES)
		return error_set(err, -E2BIG, "more than %d addresses", MAX_LIST_ENTRIES);
	ranges_add(ranges, range);
	return 0;
}

static void print_note(void *unused, const char *line)
{
	notice("%s", line);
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

static int read_args(const struct args *args, int first, struct targets *targets, struct error *err)
{
	struct range range;

	if (args->duration && duration_parse(args->duration, &targets->for_ms, err))
		return error_wrap(err, -EINVAL, "--for");
	if (args->limit.ports && ports_parse(args->limit.ports, &targets->ports, err))
		return error_wrap(err, -EINVAL, "--ports");
	if (args->field && (!args->from || !*args->field))
		return error_set(err, -EINVAL, "--field names a column or key of --from FILE");
	if (first == args->operand_count && !args->from)
		return error_set(err, -EINVAL, "give an address, or --from FILE");
	for (int i = first; i < args->operand_count; i++) {
		if (range_parse(args->operands[i], &range, err))
			return -EINVAL;
		add_typed(targets, range);
	}
	return 0;
}

int targets_edit(const struct args *args, const char *ifname, const char *group, int first,
		 targets_editor *edit)
{
	struct targets targets = { .group = group };
	struct list_sink sink = { collect, print_note, &targets.read };
	int status = EXIT_SUCCESS;
	struct instance inst;
	struct error err;

	if (read_args(args, first, &targets, &err)) {
		status = misuse(&err);
	} else if (args->from && list_read(args->from, args->field, &sink, &err)) {
		status = fail(&err);
	} else {
		ranges_sort(&targets.typed);
		ranges_sort(&targets.read);
		if (instance_open(args->pin_root, ifname, &inst, &err) ||
		    edit(args, &inst, &targets, &err))
			status = fail(&err);
		instance_close(&inst);
	}
	free(targets.typed.items);
	free(targets.nat64.items);
	free(targets.read.items);
	return status;
}
