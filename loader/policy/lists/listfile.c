/* One list file, packed or not, from opening it to the doubts that remain at its end. */
#include "policy/lists/listfile.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/util.h"

static int settle(struct listfile *file, const struct doubt *doubt, struct error *err)
{
	if (doubt->votes <= 0)
		return 0;
	file->line = doubt->line;
	*err = doubt->err;
	return -EINVAL;
}

int list_read(const char *path, const char *field, const struct list_sink *sink, struct error *err)
{
	bool piped = !strcmp(path, "-");
	struct listfile file = { NULL, piped ? "standard input" : path, field, sink };
	int fd = piped ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
	int ret;

	if (fd < 0)
		return error_system(err, -errno, "%s", file.name);
	file.stream = must(gzdopen(fd, "r"));
	ret = listfile_measure(&file, fd, err) ?: listfile_read_lines(&file, err)
		      ?: settle(&file, &file.length, err) ?: settle(&file, &file.ends, err);
	gzclose(file.stream);
	free(file.found.items);
	if (ret && file.line)
		return error_wrap(err, ret, "%s:%zu", file.name, file.line);
	if (ret)
		return error_wrap(err, ret, "%s", file.name);
	if (!file.entries && field)
		return error_set(err, -ENODATA,
				 "%s: the list holds no address in a field \"%.64s\"", file.name,
				 field);
	if (!file.entries)
		return error_set(err, -ENODATA, "%s: the list holds no address", file.name);
	return 0;
}
