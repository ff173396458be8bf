#!/bin/sh
# This kernel takes our SYN cookies, from a client that drops its resets while a forger resends.
# shellcheck shell=dash source=tests/guest/lab.sh
. "${0%/*}/lab.sh"

HERE=/proc/1/ns/net
SOMAXCONN=/proc/sys/net/core/somaxconn
POLICY="limits: [{name: cap, match: {ports: 443}, count: connections, per: all, rate: 20/s,
  action: verify}]"

# drop_resets PROTOCOL OFFSET_OF_FLAGS: classic BPF, which returns "shot" or "ok".
drop_resets() {
	client /usr/bin/tc qdisc add dev eth1 clsact
	client /usr/bin/tc filter add dev eth1 egress protocol "$1" bpf direct-action \
		bytecode "4,48 0 0 $2,69 0 1 4,6 0 0 2,6 0 0 0,"
}

restore() {
	xargs -r kill </tmp/started 2>/dev/null
	client /usr/bin/tc qdisc del dev eth1 clsact
	ip route del default 2>/dev/null
	echo "$backlog" >$SOMAXCONN
	echo 1 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6
	client sh -c 'echo 1 >/proc/sys/net/ipv6/conf/eth1/disable_ipv6'
}

# connects ANY_ADDRESS SERVER CLIENT FORGED_NETWORK
connects() {
	local tcp=protocol=6,port=443 player

	echo 32 >$SOMAXCONN
	start play $HERE eth0 \
		role=workload,host=/run/client,$tcp,from="$3",to="$2",size=100,messages=1,clients=40,rate=5,start_s=3,stop_s=6 \
		role=flood,host=/run/client,$tcp,from="$4",to="$2",tcp_flags=2,source_port=1024-65535,ttl=64,again_s=1,rate=600,stop_s=9 \
		role=service,host=$HERE,$tcp,to="$1" >/tmp/played
	player=$!
	becomes ready cat /tmp/played
	echo "$POLICY" >/tmp/policy.yaml
	xdplimit attach eth0 -c /tmp/policy.yaml
	kill -USR1 "$player"
	wait "$player"
	xdplimit status eth0
	[ "$(field cookies_returned status eth0)" -gt 0 ] || fail "no cookie came back"
	tail -n 1 /tmp/played | tr '[],' '   ' | awk '{ exit !($1 > 0 && $2 == $1) }' ||
		fail "[sent, arrived] by the second: $(cat /tmp/played)"
}

a_cookie_makes_a_connection_over_ipv4() {
	trap 'set +e; restore' EXIT
	ip route add default via 192.0.2.10
	drop_resets ip 47
	connects 0.0.0.0 $SERVER 192.0.2.10 64.0.0.0/3
}

a_cookie_makes_a_connection_over_ipv6() {
	trap 'set +e; restore' EXIT
	echo 0 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6
	client sh -c 'echo 0 >/proc/sys/net/ipv6/conf/eth1/disable_ipv6'
	ip address add 2001:db8::1/64 dev eth0 nodad
	client $IP address add 2001:db8::10/64 dev eth1 nodad
	ip route add default via 2001:db8::10
	becomes reached sh -c 'ping -c 1 -W 1 2001:db8::10 >/dev/null && echo reached'
	drop_resets ipv6 67
	connects :: 2001:db8::1 2001:db8::10 2a00::/12
}

backlog=$(cat $SOMAXCONN)
check a_cookie_makes_a_connection_over_ipv4
check a_cookie_makes_a_connection_over_ipv6
finish
