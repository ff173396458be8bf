#include "kernel/device/offload.h"

#include <errno.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/util.h"

#define BLOCK_BITS 32

int ethtool_call(const char *ifname, void *command)
{
	int sock = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), ret;
	struct ifreq call = { .ifr_data = command };

	snprintf(call.ifr_name, sizeof(call.ifr_name), "%s", ifname);
	ret = sock < 0 || ioctl(sock, SIOCETHTOOL, &call) < 0 ? -errno : 0;
	close_fd(&sock);
	return ret;
}

/* The number of a feature, which differs between kernels, or -1. Sets how many @blocks all take. */
static int find_bit(const char *ifname, const char *name, __u32 *blocks)
{
	union {
		struct ethtool_sset_info info;
		__u8 with_count[sizeof(struct ethtool_sset_info) + sizeof(__u32)];
	} set = { { .cmd = ETHTOOL_GSSET_INFO, .sset_mask = 1 << ETH_SS_FEATURES } };
	struct ethtool_gstrings *names;
	__u32 count;
	int bit = -1;

	if (ethtool_call(ifname, &set))
		return -1;
	memcpy(&count, set.with_count + sizeof(set.info), sizeof(count));
	*blocks = howmany(count, BLOCK_BITS);
	names = must(calloc(1, sizeof(*names) + (size_t)count * ETH_GSTRING_LEN));
	*names = (struct ethtool_gstrings){ ETHTOOL_GSTRINGS, ETH_SS_FEATURES, count };
	if (ethtool_call(ifname, names))
		count = 0;
	for (size_t i = 0; i < count; i++)
		if (!strncmp((char *)names->data + i * ETH_GSTRING_LEN, name, ETH_GSTRING_LEN))
			bit = (int)i;
	free(names);
	return bit;
}

struct offload offload_read(const char *ifname, const char *name)
{
	struct ethtool_gfeatures *all;
	struct offload offload = {};
	__u32 blocks;
	int bit = find_bit(ifname, name, &blocks);

	if (bit < 0)
		return offload;
	all = must(calloc(1, sizeof(*all) + blocks * sizeof(all->features[0])));
	*all = (struct ethtool_gfeatures){ ETHTOOL_GFEATURES, blocks };
	if (!ethtool_call(ifname, all)) {
		offload.on = all->features[bit / BLOCK_BITS].active >> bit % BLOCK_BITS & 1;
		offload.changeable =
			all->features[bit / BLOCK_BITS].available >> bit % BLOCK_BITS & 1;
	}
	free(all);
	return offload;
}

/* Unless @valid, it changes no wish, and the kernel only tries again to grant them all. */
static int request(const char *ifname, const char *name, bool valid, bool on)
{
	struct ethtool_sfeatures *all;
	__u32 blocks;
	int ret, bit = find_bit(ifname, name, &blocks);

	if (bit < 0)
		return -EOPNOTSUPP;
	all = must(calloc(1, sizeof(*all) + blocks * sizeof(all->features[0])));
	*all = (struct ethtool_sfeatures){ ETHTOOL_SFEATURES, blocks };
	all->features[bit / BLOCK_BITS].valid = (__u32)valid << bit % BLOCK_BITS;
	all->features[bit / BLOCK_BITS].requested = (__u32)on << bit % BLOCK_BITS;
	ret = ethtool_call(ifname, all);
	free(all);
	return ret;
}

int offload_request(const char *ifname, const char *name, bool on)
{
	return request(ifname, name, true, on);
}

void offload_resume(const char *ifname, const char *name)
{
	request(ifname, name, false, false);
}
