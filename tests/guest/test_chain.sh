#!/bin/sh
# Sharing the hook through libxdp's dispatcher.
# shellcheck shell=dash source=tests/guest/lab.sh
. "${0%/*}/lab.sh"

# Port 9000 has room for all, 9001 for ten; xdp-filter drops 9002. The argument tells them apart.
policy() {
	cat >/tmp/policy.yaml <<-EOF
		max-sources: 1000
		limits:
		  - { name: wide, match: { ports: [9000, $1] }, rate: 1/hour, burst: 100000 }
		  - { name: narrow, match: { ports: 9001 }, rate: 1/hour, burst: 10 }
	EOF
	echo /tmp/policy.yaml
}

small() {
	xdplimit attach eth0 --ports 9001 --rate 1/hour --max-sources 1000 "$@"
}

load_filter() {
	xdp-filter load eth0 --features udp
	xdp-filter port 9002
}

members() {
	xdp-loader status eth0 | awk '$1 == "=>" { print $3 }' | xargs
}

charged() {
	xdplimit stats eth0 --json | sed "s/.*\"name\": \"$1\", \"passed\": \([0-9]*\).*/\1/"
}

stream() {
	while [ ! -e /tmp/enough ]; do
		client flood eth1 --seconds 0.5 --rate 500
	done >/tmp/sent
}

it_shares_the_hook_with_xdp_filter_through_changes() {
	local sent

	load_filter
	refuses "add --chain" xdplimit attach eth0
	says "attached (native mode, chained" xdplimit attach eth0 --chain -c "$(policy 1)"
	send 6 9001
	send 5 9002
	same "$(arrived)" 6

	start stream
	for n in 2 3; do
		says "updated (native mode, chained" xdplimit attach eth0 -c "$(policy $n)"
	done
	touch /tmp/enough
	wait
	drain
	sent=$(awk '{ n += $1 } END { print n }' /tmp/sent)
	[ "$sent" -gt 100 ] || fail "only $sent packets were sent"
	same "$(charged wide) $(arrived)" "$sent $((6 + sent))"
	send 9 9001
	same "$(arrived)" $((10 + sent))
	same "$(members)" "xdpfilt_alw_udp xdplimit"

	says unchanged xdplimit attach eth0 --chain
	says "healthy, native mode, chained" xdplimit status eth0
	refuses "is in native mode" xdplimit attach eth0 --mode generic
	xdplimit ban eth0 198.51.100.7 >/dev/null
	says 198.51.100.7 xdplimit bans eth0
	says detached xdplimit detach eth0
	same "$(members)" xdpfilt_alw_udp
	send 5 9002
	send 3 9001
	same "$(arrived)" $((13 + sent))
}

it_keeps_its_state_as_others_come_and_go() {
	says "generic mode, chained" small --chain --mode generic --burst 10
	send 6 9001
	xdp-filter load eth0 --features udp --mode skb
	xdp-filter unload eth0
	ip link set eth0 xdpgeneric off
	says "attached (native mode, chained" xdplimit attach eth0
	send 6 9001
	same "$(arrived)" 10
	says detached xdplimit detach eth0
	same "$(ip link show eth0 | grep -c xdp) $(ls /sys/fs/bpf/xdp)" "0 "
}

an_unconfirmed_change_is_undone() {
	local before

	says attached small --chain --burst 10
	before=$(field program_id status eth0)
	says updated small --burst 1 --confirm 1s
	becomes "" find /sys/fs/bpf/xdplimit -name previous
	same "$(field program_id status eth0) $(members)" "$before xdplimit"
	send 12 9001
	same "$(arrived)" 10
}

# kill_attach_at COUNT PORT: kills a change once libxdp has pinned that many new dispatchers.
kill_attach_at() {
	local left="$1" seen directory pid

	seen=$(echo /sys/fs/bpf/xdp/dispatch-*)
	xdplimit attach eth0 --ports "9001,$2" --rate 1/hour --burst 10 --max-sources 1000 &
	pid=$!
	while [ "$left" -gt 0 ] && [ -e /proc/$pid/exe ]; do
		for directory in /sys/fs/bpf/xdp/dispatch-*; do
			case "$seen " in *"$directory "*) continue ;; esac
			seen="$seen $directory"
			left=$((left - 1))
		done
	done
	kill -KILL $pid 2>/dev/null || true
	wait $pid 2>/dev/null || true
}

a_killed_change_is_repaired() {
	load_filter
	says attached small --chain --burst 10
	for step in 1 2; do
		kill_attach_at $step $step
		send 4 9001
		same "$(charged default) $(members)" "$((4 * step)) xdpfilt_alw_udp xdplimit"
	done
	kill_attach_at 2 3
	says detached xdplimit detach eth0
	same "$(members)" xdpfilt_alw_udp
}

check it_shares_the_hook_with_xdp_filter_through_changes
check it_keeps_its_state_as_others_come_and_go
check an_unconfirmed_change_is_undone
check a_killed_change_is_repaired
finish
