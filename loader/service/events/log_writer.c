#include "service/events/log_writer.h"

#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"

#define BUFFER_BYTES (1 << 20)
#define FLUSH_BYTES (64 << 10)
#define OPEN_FLAGS (O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

struct outlet {
	struct event_base *loop;
	struct evbuffer *pending;
	struct event *writable;
	int fd;
	bool full;
	size_t unflushed; /* bytes put since the last try */
};

static mode_t type_of(const char *path)
{
	struct stat info;

	return stat(path, &info) ? 0 : info.st_mode & S_IFMT;
}

/*
 * O_NONBLOCK on a shared descriptor would also reach standard error and the shell, so a pipe or a
 * terminal is opened afresh. A socket cannot be, and relies on the poll before each write.
 */
static int open_stdout(void)
{
	static const char path[] = "/proc/self/fd/1";
	mode_t type = type_of(path);
	int fd = type == S_IFIFO || type == S_IFCHR ? open(path, O_WRONLY | OPEN_FLAGS) : -1;

	return fd >= 0 ? fd : fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

static int open_path(const char *path, struct error *err)
{
	/* With both ends of a FIFO held here, its readers may come and go. */
	int mode = type_of(path) == S_IFIFO ? O_RDWR : O_WRONLY | O_CREAT;
	int fd = strcmp(path, "-") ? open(path, mode | OPEN_FLAGS, 0640) : open_stdout();

	return fd >= 0 ? fd : error_system(err, -errno, "cannot open %s", path);
}

int outlet_check(const char *path, struct error *err)
{
	int fd;

	/* Opening and closing a FIFO would show its reader an end of file. */
	if (type_of(path) == S_IFIFO && !access(path, R_OK | W_OK))
		return 0;
	fd = open_path(path, err);
	if (fd < 0)
		return fd;
	close(fd);
	return 0;
}

static void on_writable(evutil_socket_t fd, short what, void *outlet)
{
	outlet_flush(outlet);
}

struct outlet *outlet_new(struct event_base *loop)
{
	struct outlet *outlet = must(malloc(sizeof(*outlet)));

	*outlet = (struct outlet){ .loop = loop, .pending = must(evbuffer_new()), .fd = -1 };
	return outlet;
}

static void outlet_close(struct outlet *outlet)
{
	if (outlet->fd < 0)
		return;
	outlet_flush(outlet);
	event_free(outlet->writable);
	close_fd(&outlet->fd);
}

void outlet_free(struct outlet *outlet)
{
	outlet_close(outlet);
	evbuffer_free(outlet->pending);
	free(outlet);
}

int outlet_open(struct outlet *outlet, const char *path, struct error *err)
{
	int fd = open_path(path, err);

	if (fd < 0)
		return fd;
	outlet_close(outlet);
	outlet->fd = fd;
	outlet->writable = must(event_new(outlet->loop, fd, EV_WRITE, on_writable, outlet));
	return 0;
}

/* A full disk cuts a write short. Returns false for a stream, which takes the rest later. */
static bool take_back(int fd, off_t len)
{
	off_t start = lseek(fd, 0, SEEK_CUR) - len;

	return start >= 0 && !ftruncate(fd, start) && lseek(fd, start, SEEK_SET) == start;
}

static int write_some(struct outlet *outlet)
{
	char chunk[PIPE_BUF];
	ssize_t len = evbuffer_copyout(outlet->pending, chunk, sizeof(chunk)), written;

	if (poll(&(struct pollfd){ outlet->fd, POLLOUT }, 1, 0) <= 0)
		return -EAGAIN;
	len = (char *)memrchr(chunk, '\n', len) + 1 - chunk;
	written = write(outlet->fd, chunk, len);
	if (written < 0)
		return -errno;
	if (written < len && take_back(outlet->fd, written))
		return -ENOSPC;
	evbuffer_drain(outlet->pending, written);
	return 0;
}

int outlet_flush(struct outlet *outlet)
{
	int ret = 0;

	outlet->unflushed = 0;
	while (!ret && evbuffer_get_length(outlet->pending))
		ret = write_some(outlet);
	outlet->full &= evbuffer_get_length(outlet->pending) > BUFFER_BYTES / 2;
	if (ret != -EAGAIN)
		return ret;
	event_add(outlet->writable, NULL);
	return 0;
}

bool outlet_is_full(const struct outlet *outlet)
{
	return outlet->full;
}

bool outlet_put(struct outlet *outlet, const char *line, size_t len)
{
	if (outlet->full || evbuffer_add(outlet->pending, line, len))
		return false;
	outlet->full = evbuffer_get_length(outlet->pending) >= BUFFER_BYTES;
	outlet->unflushed += len;
	if (outlet->unflushed >= FLUSH_BYTES)
		outlet_flush(outlet);
	return true;
}
