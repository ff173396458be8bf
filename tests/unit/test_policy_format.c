/* The text of a policy. */
#include "policy/keys/keys.h"
#include "service/services.h"
#include "tests/unit/unit.h"

static const char everything[] =
	"max-sources: 5000\n"
	"observe: true\n"
	"fragments: { rate: 100/s, burst: 7 }\n"
	"answers: 5000/s\n"
	"groups:\n"
	"  office: { addresses: [198.51.100.0/24, \"2001:db8:1::/48\"] }\n"
	"  \"null\": {}\n"
	"  bad:\n"
	"    addresses:\n"
	"      - 192.0.2.1-192.0.2.9\n"
	"      - \"::1\"\n"
	"    files:\n"
	"      - /etc/lists/level1.netset\n"
	"      - \"/etc/lists/a b.txt\"\n"
	"      - { path: /etc/lists/flows.csv, field: src_ip }\n"
	"  nordic: { mmdb: /etc/lists/country.mmdb, countries: [\"NO\", SE] }\n"
	"  cloud: { mmdb: /etc/lists/asn.mmdb, asns: [64496, 4200000000], map: true }\n"
	"  search: { dns: [googlebot.com, search.msn.com] }\n"
	"allow: [office]\n"
	"deny: [\"null\", bad]\n"
	"limits:\n"
	"  - name: client\n"
	"    match: { protocol: [tcp], ports: [80, 8000-8100], except: [bad] }\n"
	"    count: requests\n"
	"    rate: 100/s\n"
	"    burst: 200\n"
	"    tiers:\n"
	"      office: { rate: 1000/min, burst: 2000 }\n"
	"    action: reset\n"
	"    penalty: { after: 50, within: 10s, ban: 1h30m, trust: any, close: true }\n"
	"  - name: window\n"
	"    match: { protocol: [1, 253], destination: [192.0.2.0/24, \"2001:db8::1\"] }\n"
	"    prefix: { ipv4: 24, ipv6: 64 }\n"
	"    algorithm: sliding-window\n"
	"    slices: 5\n"
	"    rate: 5/10s\n"
	"    penalty: { after: 1, within: 1s, join: bad, for: 10m, trust: any }\n"
	"    observe: true\n"
	"  - name: tenants\n"
	"    match: { protocol: [icmpv6], group: [bad, office] }\n"
	"    per: group\n"
	"    algorithm: leaky-bucket\n"
	"    rate: 1/hour\n"
	"    action: { redirect: eth0.100 }\n"
	"  - name: origin\n"
	"    count: bytes\n"
	"    per: all\n"
	"    rate: 10Mbit/s\n"
	"    burst: 64KiB\n"
	"    shares:\n"
	"      - { name: dns, match: { source-ports: [53] }, guarantee: 9Mbit/s, burst: 9kB }\n"
	"      - { name: ping, match: { protocol: [icmp] }, guarantee: 1Mbit/s }\n"
	"      - { name: rest }\n"
	"  - name: paced\n"
	"    count: connections\n"
	"    algorithm: leaky-bucket\n"
	"    rate: 5/s\n"
	"    queue: 7\n"
	"    overflow: oldest\n"
	"    max-wait: 2s\n"
	"    action: { divert: 8429 }\n"
	"  - name: open\n"
	"    count: open-connections\n"
	"    max: 0\n"
	"    tiers:\n"
	"      known: { max: 9 }\n"
	"  - name: signature\n"
	"    match: { source: [192.0.2.0/24], length: [468-1500], ttl: [1, 250-255], "
	"tcp-flags: { set: [fin, syn], unset: [ack] }, fragment: false, "
	"payload: { offset: 4, hex: \"00ff\" }, established: true, listening: true }\n"
	"    rate: 1/s\n"
	"    action: verify\n"
	"  - name: shared\n"
	"    rate: 1/s\n"
	"    scope: cluster\n"
	"  - name: keys\n"
	"    at: gate\n"
	"    match: { path: [/api/], query: [q, \"do=diff\"], host: [a.example], method: [post], "
	"user-agent: [bot, { files: [/u] }], header: { Referer: \"*\", Accept: [a, b] }, "
	"missing-cookie: sid, not: [{ path: [/c] }, { path: [/b], query: { other-than: [q] }, "
	"host: [b], method: [put], user-agent: { files: [/u] }, header: { A: \"\" }, "
	"missing-cookie: s }] }\n"
	"    count: requests\n"
	"    per: { header: X-Key }\n"
	"    rate: 1/s\n"
	"    action: challenge\n"
	"  - name: holders\n"
	"    at: gate\n"
	"    count: requests\n"
	"    per: pass\n"
	"    rate: 1/s\n"
	"metrics: { listen: \"127.0.0.1:9464\" }\n"
	"events: { file: /var/log/e }\n"
	"notify: { command: [/bin/tell, \"--to\", \"a b\", \"\"], user: teller, timeout: 5s, "
	"again-above: 1GB/s }\n"
	"attacks: { quiet: 2m }\n"
	"responder:\n"
	"  - listen: \"127.0.0.1:8429\"\n"
	"    status: 503\n"
	"    page: /srv/busy.html\n"
	"    retry-after: 9s\n"
	"    proxy: true\n"
	"  - listen: \"127.0.0.1:8430\"\n"
	"    challenge: { join: office, for: 1h, difficulty: 3, page: /srv/c.html }\n"
	"gate: { listen: /run/g, spoe: /run/h, trusted: [10.0.0.0/8], ports: [8443], status: 429, "
	"page: /b, "
	"retry-after: 2s, challenge: { for: 1d, difficulty: 9, page: /c, domain: a.example, "
	"exempt: [/api/] } }\n"
	"watch:\n"
	"  log: /var/log/a\n"
	"  format: nginx-json\n"
	"  rules:\n"
	"    - name: login\n"
	"      match: { path: [/a], query: [q], host: [a], method: [get], user-agent: [bot], "
	"header: { A: b }, missing-cookie: sid, not: { query: [r] }, status: [4xx], group: "
	"[bad], except: [office] }\n"
	"      rate: 5/min\n"
	"      burst: 7\n"
	"      penalty: { ban: 1h, close: true }\n"
	"      ports: [8080]\n"
	"      observe: true\n"
	"    - name: slow\n"
	"      rate: 1/s\n"
	"      penalty: { join: bad, for: 1m }\n"
	"  breaker:\n"
	"    - limit: paced\n"
	"      errors: 40%\n"
	"      slow: 2s\n"
	"      within: 10s\n"
	"      min-requests: 20\n"
	"      cooldown: 5s\n"
	"      trickle: 5/s\n"
	"  backpressure:\n"
	"    - { limit: paced, latency: 1s, accept-queue: 5, floor: 10% }\n"
	"cluster: { redis: /run/r, name: edge, password-file: /p, user: u, nodes: 3 }\n"
	"adaptive: { observe: true }\n";

/* Whether @key is used somewhere under @node, which @outer describes. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static bool is_used(const struct key *key, const struct key *outer, const struct node *node)
{
	bool holds_items = node->kind == NODE_LIST || (outer->items == ITEMS_NAMED && node->key &&
						       !strcmp(node->key->text, outer->name));

	for (const struct node *item = node->first; holds_items && item; item = item->next)
		if (is_used(key, outer, item))
			return true;
	for (const struct key *row = outer->keys; !holds_items && row && row->name; row++)
		if (node_get(node, row->name) &&
		    (row == key || is_used(key, row, node_get(node, row->name))))
			return true;
	return false;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void assert_all_used(const struct key *keys, const struct node *root)
{
	for (const struct key *key = keys; key && key->name; key++) {
		if (key->read && !is_used(key, &policy_root, root))
			fail_msg("add the key \"%s\" to this file's policy", key->name);
		assert_all_used(key->keys, root);
	}
}

static void every_key_is_written_as_it_was_read(void **state)
{
	struct node *root;
	struct error err;

	assert_accepted(document_parse(everything, strlen(everything), "p", &root, &err), &err);
	assert_all_used(policy_root.keys, root);
	document_free(root);
	assert_formats_as(parsed(everything), everything);
}

static void every_section_has_a_service(void **state)
{
	const struct key *key = policy_root.keys;

	while (strcmp(key++->name, "limits") != 0)
		continue;
	for (; key->name; key++) {
		const struct service *const *service = services;

		while (*service && strcmp((*service)->name, key->name) != 0 &&
		       strncmp((*service)->section ?: "", key->name, strlen(key->name)) != 0)
			service++;
		if (!*service)
			fail_msg("no service acts on \"%s\"", key->name);
	}
}

static void a_challenge_brings_a_limit_on_passes(void **state)
{
	struct policy *policy = parsed(
		"gate: {listen: /g}\nlimits: {name: a, at: gate, rate: 1/s, action: challenge}");
	char *text = policy_format(policy);

	assert_int_equal(policy->limit_count, 2);
	assert_true(policy->limits[1].per_pass);
	assert_formats_as(parsed(text), text);
	free(text);
	policy_free(policy);
}

/* NOLINTNEXTLINE(misc-no-recursion): the tables are a few levels deep. */
static void assert_rows_are_whole(const struct key *keys)
{
	for (const struct key *key = keys; key->name; key++) {
		/* Some actions are a bare word. */
		if (!key->read != !key->write || (!key->read && keys != action_keys))
			fail_msg("the key %s lacks its reader or its writer", key->name);
		if (key->keys)
			assert_rows_are_whole(key->keys);
	}
}

static void every_key_has_a_reader_and_a_writer(void **state)
{
	assert_rows_are_whole(policy_root.keys);
}

static void defaults_are_left_out(void **state)
{
	assert_formats_as(policy_new(), "limits: []\n");
	assert_formats_as(parsed("observe: false\n"
				 "fragments: {rate: 10k/s, burst: 20k}\n"
				 "limits: {name: a, match: {ports: all}, per: source, rate: 1/s,\n"
				 "  prefix: {ipv4: 32}, algorithm: sliding-window, slices: 10}"),
			  "limits:\n"
			  "  - name: a\n"
			  "    algorithm: sliding-window\n"
			  "    rate: 1/s\n");
}

static void any_path_reads_back(void **state)
{
	static const char *const paths[] = {
		"/a: b #c",
		"/a, [b] {c}",
		"/\"a\"\\n",
		"/a\nlimits: []",
		"/a\t\r\x1b\x7f ",
		"/caf\u00e9 \U0001f600",
		"/\xc2\x85 \u2028 \u2029 \ufeff \uffff",
	};

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		struct policy *policy = parsed("groups: {g: {files: /x}}"), *back;
		char *text;

		free(policy->groups[0].files[0].path);
		policy->groups[0].files[0].path = must(strdup(paths[i]));
		text = policy_format(policy);
		back = parsed(text);
		assert_string_equal(back->groups[0].files[0].path, paths[i]);
		policy_free(back);
		policy_free(policy);
		free(text);
	}
}

static void a_directory_that_could_not_be_written_is_refused(void **state)
{
	static const struct refusal latin1 = { "groups: {g: {files: x}}", "UTF-8" };
	struct policy *policy;
	struct error err;

	assert_refused(policy_parse(latin1.text, strlen(latin1.text), "p", "/\xe9", &policy, &err),
		       &err, &latin1);
}

static void the_text_of_a_large_policy_reads_back(void **state)
{
	char *input = repeated("groups: {g: {files: [", "#,", 50000, "]}}");
	struct policy *policy = parsed(input);
	char *text = policy_format(policy);

	assert_true(strlen(input) < 1 << 20 && strlen(text) > 1 << 20);
	assert_formats_as(parsed(text), text);
	policy_free(policy);
	free(text);
	free(input);
}

/* Compares what they point to, and then the rest. It leaves them without their pointers. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void assert_same_match(struct request_match *a, struct request_match *b)
{
	struct exclusion *left = a->exclusions, *right = b->exclusions;

	for (; left && right; left = left->next, right = right->next)
		assert_same_match(&left->match, &right->match);
	assert_ptr_equal(left, right);
	assert_int_equal(!a->agent_list, !b->agent_list);
	if (a->agent_list && b->agent_list) {
		assert_int_equal(a->agent_list->path_count, b->agent_list->path_count);
		for (size_t i = 0; i < a->agent_list->path_count; i++)
			assert_string_equal(a->agent_list->paths[i], b->agent_list->paths[i]);
	}
	a->exclusions = b->exclusions = NULL;
	a->agent_list = b->agent_list = NULL;
	assert_true(!memcmp((const char *)a, (const char *)b, sizeof(*a)));
}

static void assert_same_limits(struct policy *a, struct policy *b)
{
	for (int i = 0; i < a->limit_count; i++)
		for (int cls = 0; cls < a->limits[i].nr_classes; cls++)
			assert_same_match(&a->limits[i].classes[cls].match.request,
					  &b->limits[i].classes[cls].match.request);
	/* Policies start zeroed, so their padding is equal too. */
	assert_memory_equal(a->limits, b->limits, b->limit_count * sizeof(struct limit));
}

/* Whatever is accepted will be stored as text, so it must come back the same. */
static void every_accepted_variation_reads_back(void **state)
{
	int accepted = 0;

	for (size_t at = 0; at < strlen(everything); at++) {
		for (const char *c = "0 #,-"; *c; c++) {
			char variant[sizeof(everything)], *text, *again;
			struct policy *policy, *back;
			struct error err;

			memcpy(variant, everything, sizeof(variant));
			variant[at] = *c;
			if (policy_parse(variant, strlen(variant), "p", "/", &policy, &err))
				continue;
			text = policy_format(policy);
			back = parsed(text);
			again = policy_format(back);
			assert_string_equal(again, text);
			assert_same_limits(back, policy);
			policy_free(back);
			policy_free(policy);
			free(again);
			free(text);
			accepted++;
		}
	}
	assert_true(accepted > 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_key_is_written_as_it_was_read),
		cmocka_unit_test(every_section_has_a_service),
		cmocka_unit_test(every_key_has_a_reader_and_a_writer),
		cmocka_unit_test(defaults_are_left_out),
		cmocka_unit_test(a_challenge_brings_a_limit_on_passes),
		cmocka_unit_test(any_path_reads_back),
		cmocka_unit_test(a_directory_that_could_not_be_written_is_refused),
		cmocka_unit_test(the_text_of_a_large_policy_reads_back),
		cmocka_unit_test(every_accepted_variation_reads_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
