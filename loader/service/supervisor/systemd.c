/* What passes between the supervisor and systemd. */
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/util.h"
#include "service/supervisor/internal.h"

void notify_systemd(const char *format, ...)
{
	struct sockaddr_un address = { AF_UNIX };
	const char *path = getenv("NOTIFY_SOCKET");
	char message[128];
	va_list args;
	int fd;

	if (!path || strlen(path) > sizeof(address.sun_path))
		return;
	memcpy(address.sun_path, path, strlen(path));
	if (*path == '@')
		address.sun_path[0] = '\0';
	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);

	fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd >= 0)
		sendto(fd, message, strlen(message), MSG_DONTWAIT, (struct sockaddr *)&address,
		       offsetof(struct sockaddr_un, sun_path) + strlen(path));
	close_fd(&fd);
}

static bool mark_path(char path[PATH_MAX])
{
	const char *directory = getenv("RUNTIME_DIRECTORY");

	return directory && snprintf(path, PATH_MAX, "%s/ifindex", directory) < PATH_MAX;
}

void restart_mark_set(const struct iface *iface)
{
	char path[PATH_MAX];
	int fd = mark_path(path) ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600) : -1;

	if (fd >= 0)
		dprintf(fd, "%u\n", iface->ifindex);
	close_fd(&fd);
}

void restart_mark_clear(void)
{
	char path[PATH_MAX];

	if (mark_path(path))
		unlink(path);
}

bool restart_mark_is_set(void)
{
	char path[PATH_MAX];

	return mark_path(path) && !access(path, F_OK);
}

bool restart_would_undo_detach(const char *ifname)
{
	char path[PATH_MAX], text[16] = "";
	int fd = mark_path(path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	bool marked = fd >= 0 && read(fd, text, sizeof(text) - 1) > 0;
	struct error ignored;
	struct iface iface;

	close_fd(&fd);
	return marked && !iface_find(ifname, &iface, &ignored) && !iface.program_id &&
	       iface.ifindex == strtoul(text, NULL, 10);
}
