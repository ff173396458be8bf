/* One list file, packed or not, from opening it to what only its end can show. */
#include "policy/lists/listfile.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/unpack.h"
#include "base/util.h"

static int read_file(struct listfile *file, int fd, struct error *err)
{
	int ret = listfile_start(file, fd, err);

	if (!ret)
		ret = listfile_read_lines(file, err);
	if (ret)
		return ret;
	file->line = 0;
	if (!file->entries && file->field.text)
		return error_set(err, -ENODATA, "the list holds no address in a field \"%.64s\"",
				 file->field.text);
	if (!file->entries)
		return error_set(err, -ENODATA, "the list holds no address");
	if (file->sized_lead <= 0)
		return 0;
	file->line = file->sized_line;
	*err = file->sized;
	return -EINVAL;
}

int list_read(const char *path, const char *field, const struct list_sink *sink, struct error *err)
{
	bool piped = !strcmp(path, "-");
	const char *name = piped ? "standard input" : path;
	int fd = piped ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
	struct listfile *file;
	int ret;

	if (fd < 0)
		return error_system(err, -errno, "%s", name);
	file = must(calloc(1, sizeof(*file)));
	file->sink = sink;
	field_parse(field, &file->field);
	ret = read_file(file, fd, err);
	if (ret && file->line)
		error_wrap(err, ret, "%s:%zu", name, file->line);
	else if (ret)
		error_wrap(err, ret, "%s", name);
	unpacker_free(file->unpacker);
	free(file->found.items);
	free(file);
	close(fd);
	return ret;
}
