#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "base/util.h"
#include "service/worker.h"

union ancillary {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(int))];
};

int message_send(int channel, const void *bytes, size_t size, int fd)
{
	union ancillary control = { { CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS } };
	struct iovec body = { (void *)bytes, size };
	struct msghdr message = { .msg_iov = &body, .msg_iovlen = 1 };

	if (fd >= 0) {
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	return sendmsg(channel, &message, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

ssize_t message_receive(int channel, void *bytes, size_t room, int *fd)
{
	union ancillary control = {};
	struct iovec body = { bytes, room };
	struct msghdr message = { .msg_iov = &body, .msg_iovlen = 1 };
	ssize_t size;

	if (fd) {
		*fd = -1;
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	size = recvmsg(channel, &message, MSG_CMSG_CLOEXEC);
	if (size < 0)
		return -errno;
	if (message.msg_flags & MSG_TRUNC)
		size = -EMSGSIZE;
	if (fd && message.msg_controllen && control.header.cmsg_type == SCM_RIGHTS)
		memcpy(fd, CMSG_DATA(&control.header), sizeof(*fd));
	if (fd && size < 0)
		close_fd(fd);
	return size;
}
