#include "kernel/queue/xsk_rx.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <xdp/xsk.h>

#include "base/util.h"
#include "kernel/bpf_util.h"

#define CHUNK_BYTES XSK_UMEM__DEFAULT_FRAME_SIZE
/* Packets are copied out at once, so buffers only have to cover the time it takes to wake. */
#define ALL_CHUNKS 2048
#define MIN_CHUNKS 256
#define BATCH 64
#define QUEUE_METAS_BYTES ((QUEUE_METAS + 1) * sizeof(struct queue_meta))
/* The kernel frees a queue some time after the last socket on it has closed. */
#define BIND_TRIES 200
#define BIND_PAUSE_US 10000

struct receiver {
	void *memory;
	struct xsk_umem *umem;
	struct xsk_socket *socket;
	struct xsk_ring_prod fill;
	struct xsk_ring_cons completion, rx;
};

struct intake {
	int sockets; /* the map */
	struct queue_meta *queue_metas;
	struct shared_state *shared_state;
	__u32 chunks; /* of each receiver */
	__u32 count;
	struct receiver receivers[MAX_RX_QUEUES];
};

static __u32 count_rx_queues(const struct link *link)
{
	struct ethtool_channels channels = { ETHTOOL_GCHANNELS };
	struct ifreq request = { .ifr_data = (char *)&channels };
	int sock = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	memcpy(request.ifr_name, link->name, sizeof(link->name));
	ioctl(sock, SIOCETHTOOL, &request);
	close_fd(&sock);
	return MIN(MAX(channels.rx_count + channels.combined_count, 1), MAX_RX_QUEUES);
}

static void receiver_close(struct receiver *it, __u32 chunks)
{
	xsk_socket__delete(it->socket);
	xsk_umem__delete(it->umem);
	array_unmap(it->memory, (size_t)chunks * CHUNK_BYTES);
	*it = (struct receiver){};
}

/* In copy mode: zero-copy would have the driver restart a queue that carries all other traffic. */
static int receiver_open(struct receiver *it, const struct link *link, __u32 queue, __u32 chunks)
{
	struct xsk_umem_config pool = { chunks, 1, CHUNK_BYTES };
	struct xsk_socket_config config = { .rx_size = chunks,
					    .libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD,
					    .bind_flags = XDP_COPY };
	size_t bytes = (size_t)chunks * CHUNK_BYTES;
	void *memory =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	__u32 at = 0;
	int ret;

	if (memory == MAP_FAILED)
		return -errno;
	it->memory = memory;
	/* A fork must not make copies of pages that the kernel writes to. */
	madvise(memory, bytes, MADV_DONTFORK);
	ret = xsk_umem__create(&it->umem, memory, bytes, &it->fill, &it->completion, &pool)
		      ?: xsk_socket__create(&it->socket, link->name, queue, it->umem, &it->rx, NULL,
					    &config);
	if (ret) {
		receiver_close(it, chunks);
		return ret;
	}
	xsk_ring_prod__reserve(&it->fill, chunks, &at);
	for (__u32 i = 0; i < chunks; i++)
		*xsk_ring_prod__fill_addr(&it->fill, at + i) = (__u64)i * CHUNK_BYTES;
	xsk_ring_prod__submit(&it->fill, chunks);
	return 0;
}

static int open_receivers(struct intake *intake, const struct link *link, struct error *err)
{
	__u32 count = count_rx_queues(link);

	for (intake->chunks = ALL_CHUNKS; intake->chunks > MAX(MIN_CHUNKS, ALL_CHUNKS / count);)
		intake->chunks /= 2;
	for (; intake->count < count; intake->count++) {
		struct receiver *it = &intake->receivers[intake->count];
		int ret, tries = 0;

		while ((ret = receiver_open(it, link, intake->count, intake->chunks)) == -EBUSY &&
		       ++tries < BIND_TRIES)
			usleep(BIND_PAUSE_US);
		if (ret)
			return error_system(err, ret, "cannot open an AF_XDP socket on queue %u",
					    intake->count);
	}
	return 0;
}

int intake_open(const struct generation *gen, const struct link *link, struct intake **result,
		struct error *err)
{
	struct intake *intake = must(calloc(1, sizeof(*intake)));
	int ret;

	intake->sockets = fcntl(gen->maps[MAP_XSKS], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	intake->queue_metas = array_map(gen->maps[MAP_QUEUE_METAS], QUEUE_METAS_BYTES);
	intake->shared_state =
		array_map(gen->maps[MAP_SHARED_STATE], sizeof(*intake->shared_state));
	if (!intake->queue_metas || !intake->shared_state) {
		ret = error_system(err, -errno, "cannot map the tickets");
		intake_close(intake);
		return ret;
	}
	ret = open_receivers(intake, link, err);
	if (!ret)
		queues_write_off(intake->shared_state);
	for (__u32 queue = 0; !ret && queue < intake->count; queue++) {
		int fd = xsk_socket__fd(intake->receivers[queue].socket);

		if (bpf_map_update_elem(intake->sockets, &queue, &fd, BPF_ANY))
			ret = error_system(err, -errno, "cannot hand the program a socket");
	}
	if (ret)
		intake_close(intake);
	else
		*result = intake;
	return ret;
}

void intake_shut(struct intake *intake)
{
	for (__u32 queue = 0; queue < intake->count; queue++)
		bpf_map_delete_elem(intake->sockets, &queue);
}

void intake_close(struct intake *intake)
{
	for (__u32 queue = 0; queue < intake->count; queue++)
		receiver_close(&intake->receivers[queue], intake->chunks);
	array_unmap(intake->queue_metas, QUEUE_METAS_BYTES);
	array_unmap(intake->shared_state, sizeof(*intake->shared_state));
	close_fd(&intake->sockets);
	free(intake);
}

int intake_poll_set(const struct intake *intake, struct pollfd *fds)
{
	for (__u32 i = 0; i < intake->count; i++)
		fds[i] = (struct pollfd){ xsk_socket__fd(intake->receivers[i].socket), POLLIN };
	return (int)intake->count;
}

struct shared_state *intake_shared_state(const struct intake *intake)
{
	return intake->shared_state;
}

/* Fails if the numbers have come round since, and the ticket is, or is about to be, another's. */
static bool redeem(const struct intake *intake, __u8 *frame, struct queue_meta *meta)
{
	__u32 number;

	memcpy(&number, frame + QUEUE_META_OFFSET, sizeof(number));
	*meta = intake->queue_metas[number % QUEUE_METAS];
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	memcpy(frame + QUEUE_META_OFFSET, &meta->displaced, sizeof(meta->displaced));
	return meta->number == number && meta->rate_tt &&
	       __atomic_load_n(&intake->queue_metas[QUEUE_METAS].number, __ATOMIC_RELAXED) -
			       number <=
		       QUEUE_METAS;
}

int intake_drain(struct intake *intake, intake_visitor *visit, void *context)
{
	int total = 0;

	for (struct receiver *it = intake->receivers; it < intake->receivers + intake->count;
	     it++) {
		__u32 from = 0, to = 0, count = xsk_ring_cons__peek(&it->rx, BATCH, &from);

		if (!count)
			continue;
		/* There is a place in this ring for every buffer. */
		while (!xsk_ring_prod__reserve(&it->fill, count, &to))
			continue;
		for (__u32 i = 0; i < count; i++) {
			const struct xdp_desc *packet = xsk_ring_cons__rx_desc(&it->rx, from + i);
			__u8 *frame = xsk_umem__get_data(it->memory, packet->addr);
			struct queue_meta meta;

			if (redeem(intake, frame, &meta))
				visit(context, &meta, frame, packet->len);
			*xsk_ring_prod__fill_addr(&it->fill, to + i) = packet->addr;
		}
		xsk_ring_cons__release(&it->rx, count);
		xsk_ring_prod__submit(&it->fill, count);
		total += (int)count;
	}
	return total;
}
