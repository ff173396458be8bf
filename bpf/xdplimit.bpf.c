// SPDX-License-Identifier: MIT
/*
 * The programs' entries. Read program/xdp.h first: it is the way of a packet.
 *
 * Each folder uses only those before it in this list.
 *
 *	lib/		tables, clocks, and how this source is compiled to a policy (compiler.h)
 *	parse/		a frame to a struct packet
 *	classify/	its source to groups: lists, bans and live members
 *	flow/		its standing: established, a stray, or for a closed port
 *	proof/		what a SYN has done to show that its source is real
 *	limit/		matches, buckets and penalties
 *	action/		what becomes of a refused packet
 *	stats/		counters and samples
 *	program/	each program, as a sequence of those stages
 *
 * Some words have one meaning throughout:
 *
 *	cap		a limit with one bucket for all sources
 *	dynset		the bans and group members that change while the program runs
 *	live limit	one that userspace puts in the running program, against a flood
 *	note		a small fact about an address, a port or a SYN, which lapses by itself
 *	service		an address, a protocol and a port on this side
 *	slot		a place for one word in a table's set
 *	stranger	a packet whose flow is not in the table
 *	stray		a stranger whose flow we would have seen, if it had one
 *	survey		what userspace has found of the host's addresses, routes and NAT
 *	_tt		token time, which maps/rate_clock.h explains
 *
 * libbpf knows none of the sections' names, which is what hands them to the specialiser.
 */
#include "bpf/program/egress.h"
#include "bpf/program/gate.h"
#include "bpf/program/remote_debt.h"
#include "bpf/program/sockops.h"
#include "bpf/program/xdp.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

SEC("xdplimit/xdp")
int xdplimit(struct xdp_md *ctx)
{
	return packet_path(ctx);
}

SEC("xdplimit/sockops")
int xdplimit_sockets(struct bpf_sock_ops *ops)
{
	socket_changed(ops);
	return 1;
}

/* The kernel wants a program for each family. */
SEC("xdplimit/post_bind")
int xdplimit_bind4(struct bpf_sock *socket)
{
	port_note_bound(socket);
	return 1;
}

SEC("xdplimit/post_bind")
int xdplimit_bind6(struct bpf_sock *socket)
{
	port_note_bound(socket);
	return 1;
}

SEC("xdplimit/tc")
int xdplimit_divert(struct __sk_buff *skb)
{
	return divert_steer(skb);
}

SEC("xdplimit/tc")
int xdplimit_egress(struct __sk_buff *skb)
{
	egress_note(skb);
	return TC_ACT_UNSPEC;
}

SEC("xdplimit/sk_lookup")
int xdplimit_lookup(struct bpf_sk_lookup *lookup)
{
	return divert_lookup(lookup);
}

/* On the TAP device that the service writes released packets to. */
SEC("xdplimit/tc")
int xdplimit_reinject(struct __sk_buff *skb)
{
	return bpf_redirect(config.ifindex, BPF_F_INGRESS);
}

/* Userspace runs this on a frame that holds a struct conn_key. */
SEC("xdplimit/xdp")
int xdplimit_resync(struct xdp_md *ctx)
{
	conn_resync(ctx);
	return XDP_PASS;
}

/* Userspace runs this on a frame of struct remote_debt. */
SEC("xdplimit/xdp")
int xdplimit_debts(struct xdp_md *ctx)
{
	bpf_loop(DEBTS_AT_ONCE, remote_debt_next, &ctx, 0);
	return XDP_PASS;
}

/* The gate runs this on a frame of struct gate_question. */
SEC("xdplimit/xdp")
int xdplimit_gate(struct xdp_md *ctx)
{
	gate_answer(ctx);
	return XDP_PASS;
}
