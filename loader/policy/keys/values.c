/* Values that name a place: a file, or an address and port. */
#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "policy/reader.h"

static bool is_utf8(const char *text)
{
	json_t *string = json_string(text);
	bool valid = string;

	json_decref(string);
	return valid;
}

/* The running policy is read again later, from another working directory. */
static int absolute_path(const char *base, const char *file, char path[PATH_MAX], struct error *err)
{
	char resolved[PATH_MAX];
	const char *slash = "/";

	if (*file == '/') {
		base = slash = "";
	} else if (*base != '/') {
		if (!realpath(base, resolved))
			return error_system(err, -errno, "cannot find the directory %s", base);
		base = resolved;
	}
	if (*base && base[strlen(base) - 1] == '/')
		slash = "";
	if (snprintf(path, PATH_MAX, "%s%s%s", base, slash, file) >= PATH_MAX)
		return error_set(err, -ENAMETOOLONG, "the path of \"%.64s\" is too long", file);
	if (!is_utf8(path))
		return error_set(err, -EILSEQ, "the directory of \"%.64s\" is not named in UTF-8",
				 file);
	return 0;
}

int node_path(const struct reader *reader, const struct node *node, char path[PATH_MAX],
	      struct error *err)
{
	int ret = node_expect(node, NODE_SCALAR, err);

	if (ret)
		return ret;
	if (!*node->text)
		return node_error(node, err, "a file needs a name");
	return node_blame(node, absolute_path(reader->base, node->text, path, err), err);
}

int node_endpoint(const struct node *node, char text[ENDPOINT_SIZE], struct error *err)
{
	struct endpoint endpoint;
	int ret = node_expect(node, NODE_SCALAR, err)
			  ?: node_blame(node, endpoint_parse(node->text, &endpoint, err), err);

	if (!ret)
		snprintf(text, ENDPOINT_SIZE, "%s", node->text);
	return ret;
}
