/* The files that replace the built-in pages. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/util.h"
#include "policy/sections/responder.h"

int responder_read_page(const char *path, struct busy_page *page, struct error *err)
{
	/* Opening a FIFO must not wait for a writer. */
	int ret = 0, fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat status;
	ssize_t size;

	if (fd < 0)
		return error_system(err, -errno, "cannot read the page %s", path);
	if (fstat(fd, &status) || !S_ISREG(status.st_mode))
		ret = error_set(err, -EINVAL, "the page %s is not a regular file", path);
	else if (status.st_size > MAX_PAGE_BYTES)
		ret = error_set(err, -EFBIG, "the page %s is larger than %d KiB", path,
				MAX_PAGE_BYTES / 1024);
	else if ((size = read(fd, page->bytes, sizeof(page->bytes))) < 0)
		ret = error_system(err, -errno, "cannot read the page %s", path);
	else
		page->size = size;
	close(fd);
	return ret;
}

int listener_check_pages(const struct listener *listener, struct error *err)
{
	struct busy_page page;
	int ret = listener->page[0] ? responder_read_page(listener->page, &page, err) : 0;

	if (!ret && listener->challenge.page[0])
		ret = responder_read_page(listener->challenge.page, &page, err);
	return ret;
}

int responder_check_pages(const struct responder_section *section, struct error *err)
{
	int ret = 0;

	for (int i = 0; !ret && i < section->count; i++)
		ret = listener_check_pages(&section->listeners[i], err);
	return ret;
}
