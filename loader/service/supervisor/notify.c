#include "service/supervisor/notify.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/util.h"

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
