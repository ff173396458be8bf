#include "commands/common/policy_args.h"

#include <errno.h>
#include <stdlib.h>

int source_open(const struct args *args, struct source *source)
{
	struct error err;

	*source = (struct source){};
	if (args->config && policy_flags_given(&args->limit)) {
		error_set(&err, -EINVAL, "give -c or limit flags, not both");
		return misuse(&err);
	}
	if (!args->config && policy_from_flags(&args->limit, &source->policy, &err))
		return misuse(&err);
	if (args->config && policy_read_file(args->config, NULL, &source->policy, &err))
		return fail(&err);
	source->given = args->config || policy_flags_given(&args->limit);
	source->policy->observe |= args->limit.observe;
	if (lists_load(source->policy, &source->lists, &err))
		return fail(&err);
	for (size_t i = 0; i < source->lists.note_count; i++)
		notice("%s", source->lists.notes[i]);
	return EXIT_SUCCESS;
}

void source_close(struct source *source)
{
	lists_free(&source->lists);
	policy_free(source->policy);
}
