#include "service/log_writer.h"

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

struct log_writer {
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
 * O_NONBLOCK on a shared descriptor would also reach other processes and the shell, so a pipe or a
 * terminal is opened afresh. A socket cannot be, and relies on the poll before each write.
 */
static int open_stream(int stream)
{
	const char *path = stream == STDOUT_FILENO ? "/proc/self/fd/1" : "/proc/self/fd/2";
	mode_t type = type_of(path);
	int fd = type == S_IFIFO || type == S_IFCHR ? open(path, O_WRONLY | OPEN_FLAGS) : -1;

	return fd >= 0 ? fd : fcntl(stream, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

static int open_path(const char *path, struct error *err)
{
	/* With both ends of a FIFO held here, its readers may come and go. */
	int mode = type_of(path) == S_IFIFO ? O_RDWR : O_WRONLY | O_CREAT;
	int fd = strcmp(path, "-") ? open(path, mode | OPEN_FLAGS, 0640)
				   : open_stream(STDOUT_FILENO);

	return fd >= 0 ? fd : error_system(err, -errno, "cannot open %s", path);
}

int log_writer_check(const char *path, struct error *err)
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

static void on_writable(evutil_socket_t fd, short what, void *log_writer)
{
	log_writer_flush(log_writer);
}

struct log_writer *log_writer_new(struct event_base *loop)
{
	struct log_writer *log_writer = must(malloc(sizeof(*log_writer)));

	*log_writer =
		(struct log_writer){ .loop = loop, .pending = must(evbuffer_new()), .fd = -1 };
	return log_writer;
}

static void log_writer_close(struct log_writer *log_writer)
{
	if (log_writer->fd < 0)
		return;
	log_writer_flush(log_writer);
	event_free(log_writer->writable);
	close_fd(&log_writer->fd);
}

void log_writer_free(struct log_writer *log_writer)
{
	log_writer_close(log_writer);
	evbuffer_free(log_writer->pending);
	free(log_writer);
}

static void log_writer_take(struct log_writer *log_writer, int fd)
{
	log_writer_close(log_writer);
	log_writer->fd = fd;
	log_writer->writable =
		must(event_new(log_writer->loop, fd, EV_WRITE, on_writable, log_writer));
}

int log_writer_open(struct log_writer *log_writer, const char *path, struct error *err)
{
	int fd = open_path(path, err);

	if (fd >= 0)
		log_writer_take(log_writer, fd);
	return MIN(fd, 0);
}

void log_writer_open_stderr(struct log_writer *log_writer)
{
	log_writer_take(log_writer, open_stream(STDERR_FILENO));
}

/* A full disk cuts a write short. Returns false for a stream, which takes the rest later. */
static bool take_back(int fd, off_t len)
{
	off_t start = lseek(fd, 0, SEEK_CUR) - len;

	return start >= 0 && !ftruncate(fd, start) && lseek(fd, start, SEEK_SET) == start;
}

static int write_some(struct log_writer *log_writer)
{
	char chunk[PIPE_BUF];
	ssize_t len = evbuffer_copyout(log_writer->pending, chunk, sizeof(chunk)), written;

	if (poll(&(struct pollfd){ log_writer->fd, POLLOUT }, 1, 0) <= 0)
		return -EAGAIN;
	len = (char *)memrchr(chunk, '\n', len) + 1 - chunk;
	written = write(log_writer->fd, chunk, len);
	if (written < 0)
		return -errno;
	if (written < len && take_back(log_writer->fd, written))
		return -ENOSPC;
	evbuffer_drain(log_writer->pending, written);
	return 0;
}

int log_writer_flush(struct log_writer *log_writer)
{
	int ret = 0;

	log_writer->unflushed = 0;
	while (!ret && evbuffer_get_length(log_writer->pending))
		ret = write_some(log_writer);
	log_writer->full &= evbuffer_get_length(log_writer->pending) > BUFFER_BYTES / 2;
	if (ret != -EAGAIN)
		return ret;
	event_add(log_writer->writable, NULL);
	return 0;
}

bool log_writer_is_full(const struct log_writer *log_writer)
{
	return log_writer->full;
}

bool log_writer_put(struct log_writer *log_writer, const char *line, size_t len)
{
	if (log_writer->full || evbuffer_add(log_writer->pending, line, len))
		return false;
	log_writer->full = evbuffer_get_length(log_writer->pending) >= BUFFER_BYTES;
	log_writer->unflushed += len;
	if (log_writer->unflushed >= FLUSH_BYTES)
		log_writer_flush(log_writer);
	return true;
}
