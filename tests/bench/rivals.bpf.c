/*
 * The driver that feeds a program its packets, and the programs that xdplimit is measured
 * against.
 */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "tests/bench/traffic.h"

#define RATE 100
#define BURST 200
#define TOKEN 1000000000ULL
#define GOLDEN_RATIO_64 0x9e3779b97f4a7c15ULL

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct workload workload;
struct progress progress[MAX_THREADS];

/* A tail call joins only programs that agree on whether they take frames in several buffers. */
struct subject {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} subject SEC(".maps"), linear_subject SEC(".maps");

static __always_inline void words_write(__u64 *words, void *end, const struct frame_head *kind,
					__u64 dice)
{
#pragma unroll
	for (int i = 0; i < FRAME_WORDS; i++) {
		__u64 word = kind->words[i] ^ (dice & workload.random.words[i]);

		if ((void *)&words[i + 1] > end) {
			if ((void *)&words[i] + sizeof(__u32) <= end)
				*(__u32 *)&words[i] = word;
			return;
		}
		words[i] = word;
	}
}

/*
 * An answer is made in place, so the frame's length and headers are restored for every run, and
 * for every subject alike. Checksums are not kept right: a subject that checked them would count
 * the packets under another reason, and the benchmark checks the reasons.
 */
static __always_inline int drive_into(struct xdp_md *ctx, struct subject *next)
{
	__u32 thread = bpf_get_smp_processor_id() % MAX_THREADS;
	__u64 count = progress[thread].packets++;
	const struct frame_head *kind = &workload.kinds[count % FRAME_KINDS];
	__u32 n = count * MAX_THREADS + thread, mixed = scatter(n);
	struct ipv6hdr *ipv6;
	struct ethhdr *eth;
	struct iphdr *ip;

	if (bpf_xdp_adjust_tail(ctx, (int)(workload.frame_bytes - (ctx->data_end - ctx->data))))
		return XDP_ABORTED;
	eth = (void *)(long)ctx->data;
	ipv6 = (void *)(eth + 1);
	ip = (void *)(eth + 1);
	if ((void *)(ipv6 + 1) > (void *)(long)ctx->data_end)
		return XDP_ABORTED;
	__builtin_memcpy(__builtin_assume_aligned(eth, 2), kind->eth, sizeof(*eth));
	words_write((void *)ip, (void *)(long)ctx->data_end, kind, mixed * GOLDEN_RATIO_64);

	if (workload.sources)
		n = (__u64)mixed * workload.sources >> 32;
	if (eth->h_proto == bpf_htons(ETH_P_IPV6))
		*(__be64 *)&ipv6->saddr = bpf_cpu_to_be64(ipv6_network(n));
	else if (workload.sources)
		ip->saddr = bpf_htonl(ROUTABLE_BASE | (scatter(n + 1) & ROUTABLE_MASK));
	else
		ip->saddr = bpf_htonl(unicast(mixed));
	bpf_tail_call(ctx, next, 0);
	return XDP_ABORTED;
}

SEC("xdp.frags")
int drive(struct xdp_md *ctx)
{
	return drive_into(ctx, &subject);
}

SEC("xdp")
int drive_linear(struct xdp_md *ctx)
{
	return drive_into(ctx, &linear_subject);
}

SEC("xdp.frags")
int empty(struct xdp_md *ctx)
{
	return XDP_DROP;
}

struct bucket {
	__u64 tokens;
	__u64 last_ns;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1000000);
	__type(key, __be32);
	__type(value, struct bucket);
} buckets SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, XDP_PASS + 1);
	__type(key, __u32);
	__type(value, __u64);
} verdicts SEC(".maps");

static __always_inline __u32 textbook_verdict(__be32 source)
{
	struct bucket *bucket = bpf_map_lookup_elem(&buckets, &source);
	__u64 now_ns = bpf_ktime_get_ns();

	if (!bucket) {
		struct bucket fresh = { (BURST - 1) * TOKEN, now_ns };

		bpf_map_update_elem(&buckets, &source, &fresh, BPF_ANY);
		return XDP_PASS;
	}
	bucket->tokens += (now_ns - bucket->last_ns) * RATE;
	bucket->last_ns = now_ns;
	if (bucket->tokens > BURST * TOKEN)
		bucket->tokens = BURST * TOKEN;
	if (bucket->tokens < TOKEN)
		return XDP_DROP;
	bucket->tokens -= TOKEN;
	return XDP_PASS;
}

/* IPv4 only, an LRU hash, the fine clock, a per-CPU counter, and no atomics. */
SEC("xdp.frags")
int textbook(struct xdp_md *ctx)
{
	struct ethhdr *eth = (void *)(long)ctx->data;
	struct iphdr *ip = (void *)(eth + 1);
	__u32 verdict;
	__u64 *count;

	if ((void *)(ip + 1) > (void *)(long)ctx->data_end || eth->h_proto != bpf_htons(ETH_P_IP))
		return XDP_PASS;
	verdict = textbook_verdict(ip->saddr);
	count = bpf_map_lookup_elem(&verdicts, &verdict);
	if (count)
		++*count;
	return verdict;
}

#define TRIE(name, address_bytes)                      \
	struct {                                       \
		__uint(type, BPF_MAP_TYPE_LPM_TRIE);   \
		__uint(map_flags, BPF_F_NO_PREALLOC);  \
		__uint(max_entries, 1000000);          \
		__uint(key_size, 4 + (address_bytes)); \
		__uint(value_size, 4);                 \
	} name SEC(".maps")

TRIE(prefixes4, 4);
TRIE(prefixes6, 16);

/* One lookup, and nothing else. */
SEC("xdp.frags")
int trie(struct xdp_md *ctx)
{
	struct ethhdr *eth = (void *)(long)ctx->data;
	struct ipv6hdr *ipv6 = (void *)(eth + 1);
	struct iphdr *ip = (void *)(eth + 1);
	struct trie_key key = { .length = 32 };

	if ((void *)(ipv6 + 1) > (void *)(long)ctx->data_end)
		return XDP_PASS;
	if (eth->h_proto == bpf_htons(ETH_P_IP)) {
		__builtin_memcpy(key.bytes, &ip->saddr, sizeof(ip->saddr));
		return bpf_map_lookup_elem(&prefixes4, &key) ? XDP_DROP : XDP_PASS;
	}
	key.length = 128;
	__builtin_memcpy(key.bytes, &ipv6->saddr, sizeof(ipv6->saddr));
	return bpf_map_lookup_elem(&prefixes6, &key) ? XDP_DROP : XDP_PASS;
}
