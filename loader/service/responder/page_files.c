#include "service/responder/page_files.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/util.h"

/* Replaces *@copy only if it succeeds. */
static int copy_page(const char *path, int *copy, struct error *err)
{
	struct busy_page page;
	int fd, ret;

	if (!*path) {
		close_fd(copy);
		return 0;
	}
	ret = responder_read_page(path, &page, err);
	if (ret)
		return ret;
	fd = memfd_create("page", MFD_CLOEXEC);
	if (fd < 0 || write(fd, page.bytes, page.size) != (ssize_t)page.size) {
		close_fd(&fd);
		return error_set(err, -ENOMEM, "cannot keep a copy of the page %s", path);
	}
	close_fd(copy);
	*copy = fd;
	return 0;
}

int page_files_read(struct page_files *files, const struct listener *listener, struct error *err)
{
	int ret = copy_page(listener->page, &files->copies[PAGE_BUSY], err);

	if (ret)
		return ret;
	return copy_page(listener->challenge.page, &files->copies[PAGE_CHALLENGE], err);
}

void page_files_send(const struct page_files *files, int listener, struct worker *worker)
{
	for (int kind = 0; kind < PAGE_KINDS; kind++) {
		struct page_message message = { listener, kind };

		worker_send(worker, &message, sizeof(message), files->copies[kind]);
	}
}

void page_files_close(struct page_files *files)
{
	for (int kind = 0; kind < PAGE_KINDS; kind++)
		close_fd(&files->copies[kind]);
}
