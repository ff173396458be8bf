#include "commands/common/policy_args.h"

#include <errno.h>
#include <stdlib.h>

int given_policy_open(const struct args *args, struct given_policy *input)
{
	struct error err;

	*input = (struct given_policy){};
	if (args->config && policy_flags_given(&args->limit))
		return misusef("give -c or limit flags, not both");
	if (!args->config && policy_from_flags(&args->limit, &input->policy, &err))
		return misuse(&err);
	if (args->config && policy_read_file(args->config, NULL, &input->policy, &err))
		return fail(&err);
	input->given = args->config || policy_flags_given(&args->limit);
	input->policy->observe |= args->limit.observe;
	for (size_t i = 0; i < input->policy->warning_count; i++)
		notice("warning: %s", input->policy->warnings[i].text);
	if (lists_load(input->policy, &input->lists, &err))
		return fail(&err);
	for (size_t i = 0; i < input->lists.note_count; i++)
		notice("%s", input->lists.notes[i]);
	return EXIT_SUCCESS;
}

void given_policy_close(struct given_policy *input)
{
	lists_free(&input->lists);
	policy_free(input->policy);
}
