#include "kernel/queue/xsk_rx.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <xdp/xsk.h>

#include "base/util.h"
#include "kernel/attach/driver.h"
#include "kernel/bpf_util.h"
#include "kernel/host/links.h"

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

struct xsk_rx {
	int sockets; /* the map */
	struct queue_meta *queue_metas;
	struct shared_state *shared_state;
	__u64 held[MAX_LIMIT_IDS]; /* visited, and not yet counted out */
	__u64 sent[MAX_LIMIT_IDS]; /* what the program had queued at the last count of losses */
	bool alive;
	__u32 queue_metas_id;
	__u32 chunks; /* of each receiver */
	__u32 count;
	struct receiver receivers[MAX_RX_QUEUES];
};

static void receiver_close(struct receiver *it, __u32 chunks)
{
	xsk_socket__delete(it->socket);
	xsk_umem__delete(it->umem);
	array_unmap(it->memory, (size_t)chunks * CHUNK_BYTES);
	*it = (struct receiver){};
}

/* In copy mode: zero-copy would have the driver restart a queue that carries all other traffic. */
static int receiver_open(struct receiver *it, const struct iface *iface, __u32 queue, __u32 chunks)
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
		      ?: xsk_socket__create(&it->socket, iface->name, queue, it->umem, &it->rx,
					    NULL, &config);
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

/* A bond does not say, and takes each packet on the queue that has the number of its port's. */
static __u32 count_rx_queues(const struct iface *iface)
{
	__u32 count = driver_of(iface->name).rx_queues;
	const struct link *link;
	struct links links;

	links_read(&links);
	link = links_find(&links, iface->ifindex);
	if (link_is(link, "bond"))
		count = link->rx_queues;
	links_free(&links);
	return count ?: 1;
}

static int open_receivers(struct xsk_rx *xsk_rx, const struct iface *iface, struct error *err)
{
	__u32 queues = count_rx_queues(iface), count = MIN(queues, MAX_RX_QUEUES);

	for (xsk_rx->chunks = ALL_CHUNKS; xsk_rx->chunks > MAX(MIN_CHUNKS, ALL_CHUNKS / count);)
		xsk_rx->chunks /= 2;
	for (; xsk_rx->count < count; xsk_rx->count++) {
		struct receiver *it = &xsk_rx->receivers[xsk_rx->count];
		int ret, tries = 0;

		while ((ret = receiver_open(it, iface, xsk_rx->count, xsk_rx->chunks)) == -EBUSY &&
		       ++tries < BIND_TRIES)
			usleep(BIND_PAUSE_US);
		if (ret)
			return error_system(err, ret, "cannot open an AF_XDP socket on queue %u",
					    xsk_rx->count);
	}
	return 0;
}

int xsk_rx_open(const struct generation *gen, const struct iface *iface, struct xsk_rx **result,
		struct error *err)
{
	struct xsk_rx *xsk_rx = must(calloc(1, sizeof(*xsk_rx)));
	int ret;

	xsk_rx->sockets = fcntl(gen->maps[MAP_XSKS], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	xsk_rx->queue_metas_id = gen->manifest->map_ids[MAP_QUEUE_METAS];
	xsk_rx->queue_metas = array_map(gen->maps[MAP_QUEUE_METAS], QUEUE_METAS_BYTES);
	xsk_rx->shared_state =
		array_map(gen->maps[MAP_SHARED_STATE], sizeof(*xsk_rx->shared_state));
	if (!xsk_rx->queue_metas || !xsk_rx->shared_state) {
		ret = error_system(err, -errno, "cannot map the queues' state");
		xsk_rx_close(xsk_rx);
		return ret;
	}
	ret = open_receivers(xsk_rx, iface, err);
	if (!ret)
		queues_write_off(xsk_rx->shared_state);
	for (__u32 queue = 0; !ret && queue < xsk_rx->count; queue++) {
		int fd = xsk_socket__fd(xsk_rx->receivers[queue].socket);

		if (bpf_map_update_elem(xsk_rx->sockets, &queue, &fd, BPF_ANY))
			ret = error_system(err, -errno, "cannot hand the program a socket");
	}
	if (ret)
		xsk_rx_close(xsk_rx);
	else
		*result = xsk_rx;
	return ret;
}

void xsk_rx_shut(struct xsk_rx *xsk_rx)
{
	for (__u32 queue = 0; queue < xsk_rx->count; queue++)
		bpf_map_delete_elem(xsk_rx->sockets, &queue);
}

void xsk_rx_close(struct xsk_rx *xsk_rx)
{
	for (__u32 queue = 0; queue < xsk_rx->count; queue++)
		receiver_close(&xsk_rx->receivers[queue], xsk_rx->chunks);
	if (xsk_rx->alive)
		queues_write_off(xsk_rx->shared_state);
	array_unmap(xsk_rx->queue_metas, QUEUE_METAS_BYTES);
	array_unmap(xsk_rx->shared_state, sizeof(*xsk_rx->shared_state));
	close_fd(&xsk_rx->sockets);
	free(xsk_rx);
}

int xsk_rx_poll_set(const struct xsk_rx *xsk_rx, struct pollfd *fds)
{
	for (__u32 i = 0; i < xsk_rx->count; i++)
		fds[i] = (struct pollfd){ xsk_socket__fd(xsk_rx->receivers[i].socket), POLLIN };
	return (int)xsk_rx->count;
}

bool xsk_rx_serves(const struct xsk_rx *xsk_rx, const struct generation *gen)
{
	return xsk_rx->queue_metas_id == gen->manifest->map_ids[MAP_QUEUE_METAS];
}

void xsk_rx_count_out(struct xsk_rx *xsk_rx, __u8 limit_id, bool delivered, __u64 waited_ns)
{
	struct queue_counters *counted = &xsk_rx->shared_state->queues[limit_id];

	counted->waited_us += delivered ? waited_ns / 1000 : 0;
	++*(delivered ? &counted->delivered : &counted->overflowed);
	xsk_rx->held[limit_id]--;
}

void xsk_rx_count_losses(struct xsk_rx *xsk_rx, __u64 alive_until_ns)
{
	for (int i = 0; i < MAX_LIMIT_IDS; i++) {
		struct queue_counters *counted = &xsk_rx->shared_state->queues[i];
		__u64 seen = counted->delivered + counted->overflowed + xsk_rx->held[i];
		__u64 due = MIN(xsk_rx->sent[i], counted->queued);

		counted->overflowed += due - MIN(due, seen);
		xsk_rx->sent[i] = counted->queued;
	}
	xsk_rx->shared_state->queues_until_ns = alive_until_ns;
	xsk_rx->alive = true;
}

/* Fails if the numbers have come round since, and the metadata is, or is about to be, another's. */
static bool take_meta(const struct xsk_rx *xsk_rx, __u8 *frame, struct queue_meta *meta)
{
	__u32 number;

	memcpy(&number, frame + QUEUE_META_OFFSET, sizeof(number));
	*meta = xsk_rx->queue_metas[number % QUEUE_METAS];
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	memcpy(frame + QUEUE_META_OFFSET, &meta->displaced, sizeof(meta->displaced));
	return meta->number == number && meta->rate_tt &&
	       __atomic_load_n(&xsk_rx->queue_metas[QUEUE_METAS].number, __ATOMIC_RELAXED) -
			       number <=
		       QUEUE_METAS;
}

int xsk_rx_drain(struct xsk_rx *xsk_rx, xsk_rx_visitor *visit, void *context)
{
	int total = 0;

	for (struct receiver *it = xsk_rx->receivers; it < xsk_rx->receivers + xsk_rx->count;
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

			if (take_meta(xsk_rx, frame, &meta)) {
				meta.limit_id %= MAX_LIMIT_IDS;
				xsk_rx->held[meta.limit_id]++;
				visit(context, &meta, frame, packet->len);
			}
			*xsk_ring_prod__fill_addr(&it->fill, to + i) = packet->addr;
		}
		xsk_ring_cons__release(&it->rx, count);
		xsk_ring_prod__submit(&it->fill, count);
		total += (int)count;
	}
	return total;
}
