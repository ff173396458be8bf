#include "service/state/history.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"
#include "service/state/durable_file.h"

/* Several times the largest that is written. */
#define MAX_FILE_BYTES (1 << 20)

const char *history_directory(const char *state_directory)
{
	const char *choices[] = { state_directory, getenv("STATE_DIRECTORY"),
				  getenv("XDPLIMIT_HISTORY_DIR") };

	for (size_t i = 0; i < ARRAY_SIZE(choices); i++)
		if (choices[i] && *choices[i])
			return choices[i];
	return DEFAULT_HISTORY_DIRECTORY;
}

struct history_path history_path(const char *state_directory, const char *ifname,
				 const char *suffix)
{
	struct history_path path;

	snprintf(path.text, sizeof(path.text), "%s/%s%s", history_directory(state_directory),
		 ifname, suffix);
	return path;
}

/* If this fails, so does the write, and that says why. */
static void make_parents(const char *path)
{
	char *copy = must(strdup(path));

	for (char *slash = strchr(copy + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(copy, 0700);
		*slash = '/';
	}
	free(copy);
}

static void write_json(FILE *file, const void *json)
{
	json_dumpf(json, file, JSON_COMPACT);
	fputc('\n', file);
}

int history_write(const char *path, json_t *json, struct error *err)
{
	int ret;

	make_parents(path);
	ret = durable_file_write(path, write_json, json, err);
	json_decref(json);
	return ret;
}

int history_read(const char *path, json_t **json, struct error *err)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct stat info;
	FILE *file;

	*json = NULL;
	if (fd < 0)
		return error_system(err, -errno, "cannot read %s", path);
	file = must(fdopen(fd, "r"));
	if (!fstat(fd, &info) && S_ISREG(info.st_mode) && info.st_size <= MAX_FILE_BYTES)
		*json = json_loadf(file, 0, NULL);
	fclose(file);
	return *json ? 0 : error_set(err, -EINVAL, "%s is damaged", path);
}
