/* A line of an access log, as replay reads it and as the watcher judges it. */
#include <fnmatch.h>

#include "accesslog/access_text.h"
#include "service/logwatch/internal.h"
#include "tests/fuzz/fuzz.h"

/* Each rule catches a source by its first line that matches. */
#define RULE(name, match) "{name: " name ", match: {" match "}, rate: 0/s, penalty: {ban: 1s}},"

static const char rules[] = "watch: {log: /log, rules: [" RULE("prefix", "path: /login")
	RULE("suffix", "path: '/*.php'") RULE("pieces", "path: '/a*ab*b/*a'") RULE(
		"others", "status: [404, 5xx], user-agent: [bot, '-'], missing-cookie: id") "]}";

/* The first rules, as the C library would put them. */
static const char *const globs[] = { "/login*", "/*.php", "/a*ab*b/*a" };

static void check_inside(struct slice field, const char *line, size_t size)
{
	assert(!field.length || (field.text >= line && field.text + field.length <= line + size));
}

static void check_fields(const struct access *access, const char *line, size_t size)
{
	check_prefix(&access->client);
	check_inside(access->method, line, size);
	check_inside(access->path, line, size);
	check_inside(access->agent, line, size);
	check_inside(access->cookie, line, size);
	assert(access->status <= 999 && access->duration_ms >= -1);
}

/* No spelling of a path may get round a rule. */
static void check_resolved(struct slice path)
{
	assert(!path.length || path.text[0] == '/');
	assert(!memmem(path.text, path.length, "//", 2));
	assert(!memmem(path.text, path.length, "/./", 3));
	assert(!memmem(path.text, path.length, "/../", 4));
}

static void take(void *context, const struct offender *offender)
{
	*(unsigned int *)context |= 1U << offender->rule;
}

/* A bit for each rule that the line matches. */
static unsigned int judged(const struct access *access)
{
	static struct policy *policy;
	static struct rule_engine *rule_engine;
	static unsigned int caught;
	static __u64 now_ns;

	if (!rule_engine) {
		policy = valid_policy(rules);
		rule_engine = rule_engine_new(&policy->watch, take, &caught);
	}
	caught = 0;
	/* By then every earlier penalty is over. */
	now_ns += NS_PER_S;
	rule_engine_line(rule_engine, access, now_ns);
	return caught;
}

static void check_judgement(const struct access *access)
{
	/* No more room than they ask for, so that the sanitizer sees them overstep. */
	char *path = must(malloc(access->path.length + 1));
	char *agent = must(malloc(access->agent.length + 1));
	struct slice resolved = access_path(access, path);
	char *text = must(strndup(resolved.text, resolved.length));
	unsigned int caught = judged(access);

	check_resolved(resolved);
	assert(access_agent(access, agent).length <= access->agent.length);
	if (!access->client.length)
		assert(!caught);
	else if (strlen(text) == resolved.length)
		for (size_t i = 0; i < ARRAY_SIZE(globs); i++)
			assert((caught >> i & 1) == !fnmatch(globs[i], text, 0));
	free(text);
	free(agent);
	free(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *line = (const char *)data;
	struct access access;

	if (access_log_parse(line, size, &access))
		check_fields(&access, line, size);
	if (access_log_parse_strict(line, size, &access)) {
		check_fields(&access, line, size);
		check_judgement(&access);
	}
	return 0;
}
