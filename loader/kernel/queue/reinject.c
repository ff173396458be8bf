#include "kernel/queue/reinject.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_ether.h>
#include <linux/if_tun.h>
#include <sodium.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "base/util.h"
#include "kernel/bpf_util.h"

#define TUN_PATH "/dev/net/tun"

int reinject_check(struct error *err)
{
	int fd = open(TUN_PATH, O_RDWR | O_CLOEXEC);
	unsigned int features;
	int ret = fd < 0 || ioctl(fd, TUNGETFEATURES, &features) ? -errno : 0;

	close_fd(&fd);
	return ret ? error_system(err, ret, "cannot make a TAP device with " TUN_PATH) : 0;
}

/* An MTU too small for IPv6 keeps the host silent on it, and does not bound what is written. */
static int tap_raise(struct ifreq *request, int *ifindex)
{
	int sock = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), ret;

	request->ifr_mtu = ETH_MIN_MTU;
	ret = ioctl(sock, SIOCSIFMTU, request);
	request->ifr_flags = IFF_UP | IFF_NOARP;
	ret = ret || ioctl(sock, SIOCSIFFLAGS, request) || ioctl(sock, SIOCGIFINDEX, request)
		      ? -errno
		      : 0;
	*ifindex = request->ifr_ifindex;
	close_fd(&sock);
	return ret;
}

int reinject_open(const struct generation *gen, const struct iface *iface,
		  struct reinject *reinject, struct error *err)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .attach_point = BPF_TC_INGRESS);
	LIBBPF_OPTS(bpf_tc_opts, filter, .prog_fd = gen->aux_progs[AUX_REINJECT]);
	struct ifreq request = { .ifr_name = "xdplimit%d", .ifr_flags = IFF_TAP | IFF_NO_PI };
	int ret;

	*reinject = (struct reinject){ .tap = open(TUN_PATH, O_RDWR | O_CLOEXEC) };
	bpf_log_capture();
	if (reinject->tap < 0 ||
	    !(reinject->sync_state =
		      array_map(gen->maps[MAP_SYNC_STATE], sizeof(struct sync_state))) ||
	    ioctl(reinject->tap, TUNSETIFF, &request))
		ret = -errno;
	else
		ret = tap_raise(&request, &hook.ifindex) ?: bpf_tc_hook_create(&hook) ?: bpf_tc_attach(&hook, &filter);
	if (ret) {
		reinject_close(reinject);
		return error_set(err, ret, "cannot set up a TAP device: %s", bpf_log_reason(ret));
	}
	reinject_adapt(reinject, gen, iface);
	return 0;
}

void reinject_adapt(struct reinject *reinject, const struct generation *gen,
		    const struct iface *iface)
{
	gen->shared_state->reinjects_with_cookies = iface->mode == MODE_GENERIC;
	__atomic_store_n(&reinject->appends_cookies, iface->mode == MODE_GENERIC, __ATOMIC_RELEASE);
}

void reinject_close(struct reinject *reinject)
{
	close_fd(&reinject->tap);
	array_unmap(reinject->sync_state, sizeof(*reinject->sync_state));
	reinject->sync_state = NULL;
}

/* The slots are used in turn, so a cookie lasts while that many frames wait for the stack. */
static __u64 cookie_issue(struct reinject *reinject)
{
	__u32 slot = reinject->next_slot++ % REINJECT_COOKIES;
	__u64 cookie;

	if (!reinject->nr_cookies) {
		randombytes_buf(reinject->cookies, sizeof(reinject->cookies));
		reinject->nr_cookies = ARRAY_SIZE(reinject->cookies);
	}
	cookie = (reinject->cookies[--reinject->nr_cookies] | 1) * REINJECT_COOKIES + slot;
	__atomic_store_n(&reinject->sync_state->reinject_cookies[slot], cookie, __ATOMIC_RELEASE);
	return cookie;
}

bool reinject_write(struct reinject *reinject, const void *frame, __u32 length)
{
	bool appends = __atomic_load_n(&reinject->appends_cookies, __ATOMIC_ACQUIRE);
	__u64 cookie = appends ? cookie_issue(reinject) : 0;
	struct iovec parts[] = { { (void *)frame, length }, { &cookie, sizeof(cookie) } };

	return writev(reinject->tap, parts, appends ? 2 : 1) > 0;
}
