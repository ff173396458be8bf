/* A policy from a file, or from its text. */
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"
#include "policy/keys/keys.h"
#include "policy/lists/lists.h"

#define EDITS_BYTES 32768
/*
 * Workers, an undo and the last good policy must have the names as they were read, so the stored
 * text carries them. After this mark, each list has a line with a tab after each name.
 */
#define NAMES_MARK "\n# The names that were read from files of user agents:\n"

char *policy_format_stored(const struct policy *policy)
{
	char *yaml = policy_format(policy), *text;
	size_t size;
	FILE *out = must(open_memstream(&text, &size));

	fprintf(out, "%s%s", yaml, policy->agent_list_count ? NAMES_MARK : "");
	for (size_t i = 0; i < policy->agent_list_count; i++) {
		for (size_t name = 0; name < policy->agent_lists[i]->name_count; name++)
			fprintf(out, "%s\t", policy->agent_lists[i]->names[name]);
		fputc('\n', out);
	}
	free(yaml);
	return must(fclose(out) ? NULL : text);
}

static void take_names(struct policy *policy, const char *at, const char *end)
{
	const char *name = at;

	for (size_t list = 0; at < end && list < policy->agent_list_count; at++) {
		if (*at == '\t' && strnlen(name, at - name) >= MIN_AGENT_NAME_BYTES)
			agent_list_add(policy->agent_lists[list],
				       (struct slice){ name, at - name });
		if (*at == '\t' || *at == '\n')
			name = at + 1;
		list += *at == '\n';
	}
	for (size_t list = 0; list < policy->agent_list_count; list++)
		agent_list_index(policy->agent_lists[list]);
}

int policy_parse(const char *text, size_t len, const char *source, const char *base,
		 struct policy **policy, struct error *err)
{
	const char *mark = memmem(text, len, NAMES_MARK, strlen(NAMES_MARK));
	struct node *root;
	int ret = document_parse(text, mark ? (size_t)(mark - text) : len, source, &root, err);

	if (ret)
		return ret;
	ret = policy_from_document(root, base, policy, err);
	document_free(root);
	if (!ret && mark)
		take_names(*policy, mark + strlen(NAMES_MARK), text + len);
	return ret;
}

/* A pipe or an inherited descriptor has no directory in which lists could lie beside it. */
static bool has_directory(const char *path)
{
	struct stat status;

	if (!strcmp(path, "/dev/stdin") || !strncmp(path, "/dev/fd/", strlen("/dev/fd/")))
		return false;
	return !stat(path, &status) && S_ISREG(status.st_mode);
}

/* What `show` prints must be accepted in turn, with room for live edits. */
static int check_shown_size(const char *path, const struct policy *policy, struct error *err)
{
	char *text = must(policy_format(policy));
	size_t len = strlen(text);

	free(text);
	if (len + EDITS_BYTES <= POLICY_MAX_BYTES)
		return 0;
	return error_set(err, -EFBIG,
			 "%s: written out in full, the policy would be over %s; keep long lists in "
			 "a group's files",
			 path, amount_format(POLICY_MAX_BYTES, true).text);
}

static int complete(const char *path, struct policy **policy, struct error *err)
{
	int ret = check_shown_size(path, *policy, err);

	if (!ret)
		ret = agent_files_read(*policy, err);
	if (ret) {
		policy_free(*policy);
		*policy = NULL;
	}
	return ret;
}

int policy_read_file(const char *path, const char *base, struct policy **policy, struct error *err)
{
	FILE *file = fopen(path, "re");
	char *text, *copy;
	size_t len;
	int ret;

	if (!file)
		return error_system(err, -errno, "%s", path);
	text = must(malloc(POLICY_MAX_BYTES + 1));
	copy = must(strdup(path));
	if (!base && has_directory(path))
		base = dirname(copy);

	len = fread(text, 1, POLICY_MAX_BYTES + 1, file);
	if (ferror(file))
		ret = error_system(err, -errno, "%s", path);
	else if (len > POLICY_MAX_BYTES)
		ret = error_set(
			err, -EFBIG,
			"%s: a policy may be at most %s; keep long lists in a group's files", path,
			amount_format(POLICY_MAX_BYTES, true).text);
	else
		ret = policy_parse(text, len, path, base, policy, err)
			      ?: complete(path, policy, err);
	free(copy);
	free(text);
	fclose(file);
	return ret;
}
