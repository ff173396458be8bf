/* `ban`, `unban` and `bans`. */
#include <stdio.h>
#include <stdlib.h>

#include "commands/bans/bans.h"
#include "commands/common/with_instance.h"

int ban_command(const struct args *args)
{
	return targets_edit(args, args->operands[0], NULL, 1, entries_add);
}

int unban_command(const struct args *args)
{
	return targets_edit(args, args->operands[0], NULL, 1, entries_remove);
}

static int list(const struct args *args, struct instance *inst, struct error *err)
{
	struct dynset_entries bans;
	int ret = dynset_list(inst->gen, entry_is_ban, NULL, &bans, err);
	__u64 now_ns = generation_now_ns(inst->gen);

	if (ret)
		return ret;
	if (args->json)
		print_json(json_pack("{ss so}", "interface", inst->iface.name, "bans",
				     listings_json(&bans, now_ns)));
	else if (bans.count)
		entries_print(&bans, now_ns);
	else
		printf("%s: no bans\n", inst->iface.name);
	free(bans.items);
	return 0;
}

int bans_command(const struct args *args)
{
	return with_instance(args, args->operands[0], list);
}
