/* Every example loads as `attach` loads it, with room to spare. Run from the top of the tree. */
#include <glob.h>
#include <stdio.h>

#include "tests/support/rig.h"
#include "tests/support/verifier.h"

#define EXAMPLES "examples/*.yaml"
#define MAX_BOUND_MAPS 54

static void loads_with_room_to_spare(void **state)
{
	struct policy *policy = NULL;
	struct generation *gen;
	struct error err;
	int excesses;

	if (policy_read_file(*state, NULL, &policy, &err))
		fail_msg("%s", err.text);
	gen = verifier_load(policy);
	excesses = verifier_count_excesses(gen, (struct map_limits){ .bound = MAX_BOUND_MAPS });
	generation_close(gen);
	assert_int_equal(excesses, 0);
}

static int test_each(char **paths, size_t count)
{
	struct CMUnitTest tests[count];

	for (size_t i = 0; i < count; i++)
		tests[i] = (struct CMUnitTest){ .name = paths[i],
						.test_func = loads_with_room_to_spare,
						.initial_state = paths[i] };
	return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void)
{
	glob_t found;
	int failed;

	if (glob(EXAMPLES, 0, NULL, &found)) {
		fputs("no file matches " EXAMPLES ": run this from the top of the tree\n", stderr);
		return EXIT_FAILURE;
	}
	failed = test_each(found.gl_pathv, found.gl_pathc);
	globfree(&found);
	return failed;
}
