/* MaxMind DB files that no real writer would make. tests/e2e/cli/test_lists.py has real ones. */
#include "policy/lists/lists.h"
#include "tests/support/mmdb_writer.h"
#include "unit.h"

static __u32 *add(struct mmdb_writer *writer, const char *text, __u32 asn)
{
	struct prefix network;
	struct error err;

	assert_accepted(prefix_parse(text, &network, &err), &err);
	return mmdb_writer_add(writer, network, asn);
}

static int load(FILE *file, size_t *entries, struct error *err)
{
	struct policy *policy;
	struct lists lists;
	char text[128];
	int ret;

	snprintf(text, sizeof(text), "groups: {g: {mmdb: /dev/fd/%d, asns: 1}}", fileno(file));
	policy = parsed(text);
	ret = lists_load(policy, &lists, err);
	*entries = lists.entries[0];
	lists_free(&lists);
	policy_free(policy);
	fclose(file);
	return ret;
}

static void refuse(FILE *file, const char *cause)
{
	struct error err;
	size_t entries;

	assert_refused(load(file, &entries, &err), &err, &(struct refusal){ "a database", cause });
}

static void neighbours_are_one_entry(void **state)
{
	struct mmdb_writer writer = {};
	struct error err;
	size_t entries;

	add(&writer, "192.0.2.0/26", 1);
	add(&writer, "192.0.2.64/27", 1);
	add(&writer, "192.0.2.96/27", 2);
	add(&writer, "192.0.2.128", 1);
	add(&writer, "2001:db8::1", 1);
	assert_accepted(load(mmdb_writer_finish(&writer, 3), &entries, &err), &err);
	assert_int_equal(entries, 3);
}

static void damage_is_refused(void **state)
{
	struct mmdb_writer writer = {};
	FILE *file;

	*add(&writer, "2001:db8::/32", 1) = 3;
	refuse(mmdb_writer_finish(&writer, 2), "loop");

	/* No path is too long here, but there are 2^64 of them. */
	add(&writer, "::/64", 2);
	for (__u32 i = 0; i < writer.count; i++)
		writer.nodes[i][1] = writer.nodes[i][0];
	refuse(mmdb_writer_finish(&writer, 3), "loop");

	add(&writer, "192.0.2.0/24", 1000000);
	refuse(mmdb_writer_finish(&writer, 2), "damaged");

	add(&writer, "192.0.2.0/24", 1);
	file = mmdb_writer_finish(&writer, 2);
	assert_return_code(ftruncate(fileno(file), 500), 0);
	refuse(file, "cut short");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(neighbours_are_one_entry),
		cmocka_unit_test(damage_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
