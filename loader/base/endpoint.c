#include "base/endpoint.h"

#include <errno.h>
#include <event2/util.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/util.h"

int endpoint_parse(const char *text, struct endpoint *endpoint, struct error *err)
{
	const char *colon = strrchr(text, ':');
	struct sockaddr_in *address = (struct sockaddr_in *)&endpoint->address;

	*endpoint = (struct endpoint){ .length = sizeof(endpoint->address) };
	/*
	 * The library lets anything follow the port's digits. Both families keep it in one
	 * place.
	 */
	if (strlen(text) >= ENDPOINT_SIZE || !colon || colon[1 + strspn(colon + 1, "0123456789")] ||
	    evutil_parse_sockaddr_port(text, (struct sockaddr *)address, &endpoint->length) ||
	    !address->sin_port)
		return error_set(err, -EINVAL,
				 "\"%.64s\" is not an address and port, like 127.0.0.1:9464 or "
				 "[::1]:9464",
				 text);
	return 0;
}

/* A socket's file outlives its process, and is in the way. */
static int take_path(const char *path, struct endpoint *endpoint)
{
	struct sockaddr_un *address = (struct sockaddr_un *)&endpoint->address;
	int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct stat status;

	*endpoint = (struct endpoint){ { AF_UNIX }, sizeof(*address) };
	snprintf(address->sun_path, sizeof(address->sun_path), "%s", path);
	if (!lstat(path, &status) && S_ISSOCK(status.st_mode) &&
	    connect(probe, (struct sockaddr *)address, sizeof(*address)) && errno == ECONNREFUSED)
		unlink(path);
	close_fd(&probe);
	return 0;
}

int endpoint_listen(const char *text, struct error *err)
{
	struct endpoint endpoint;
	int fd, ret = *text == '/' ? take_path(text, &endpoint)
				   : endpoint_parse(text, &endpoint, err);

	if (ret)
		return ret;
	fd = socket(endpoint.address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd >= 0 && endpoint.address.ss_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
	if (fd < 0 || evutil_make_listen_socket_reuseable(fd) ||
	    bind(fd, (struct sockaddr *)&endpoint.address, endpoint.length) ||
	    (*text == '/' && chmod(text, 0666)) || listen(fd, SOMAXCONN)) {
		ret = error_system(err, -errno, "cannot listen on %s", text);
		close_fd(&fd);
		return ret;
	}
	return fd;
}

/* [::] takes both families, and 0.0.0.0 only its own. */
static bool covers(const struct endpoint *wide, const struct endpoint *other)
{
	const struct sockaddr_in6 *ipv6 = (const struct sockaddr_in6 *)&wide->address;
	const struct sockaddr_in *ipv4 = (const struct sockaddr_in *)&wide->address;

	if (ipv4->sin_port != ((const struct sockaddr_in *)&other->address)->sin_port)
		return false;
	if (!memcmp(&wide->address, &other->address, wide->length))
		return true;
	if (ipv6->sin6_family == AF_INET6)
		return IN6_IS_ADDR_UNSPECIFIED(&ipv6->sin6_addr);
	return !ipv4->sin_addr.s_addr && other->address.ss_family == AF_INET;
}

bool endpoints_collide(const char *one, const char *other)
{
	struct endpoint a, b;
	struct error ignored;

	if (*one == '/')
		return !strcmp(one, other);
	return !endpoint_parse(one, &a, &ignored) && !endpoint_parse(other, &b, &ignored) &&
	       (covers(&a, &b) || covers(&b, &a));
}
