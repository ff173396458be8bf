/* A policy from a file, or from its text. */
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"
#include "policy/keys/keys.h"

#define EDITS_BYTES 32768

int policy_parse(const char *text, size_t len, const char *source, const char *base,
		 struct policy **policy, struct error *err)
{
	struct node *root;
	int ret = document_parse(text, len, source, &root, err);

	if (ret)
		return ret;
	ret = policy_from_document(root, base, policy, err);
	document_free(root);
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
static int check_shown_size(const char *path, struct policy **policy, struct error *err)
{
	char *text = must(policy_format(*policy));
	size_t len = strlen(text);

	free(text);
	if (len + EDITS_BYTES <= POLICY_MAX_BYTES)
		return 0;
	policy_free(*policy);
	*policy = NULL;
	return error_set(err, -EFBIG,
			 "%s: written out in full, the policy would be over %s; keep long lists in "
			 "a group's files",
			 path, amount_format(POLICY_MAX_BYTES, true).text);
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
			      ?: check_shown_size(path, policy, err);
	free(copy);
	free(text);
	fclose(file);
	return ret;
}
