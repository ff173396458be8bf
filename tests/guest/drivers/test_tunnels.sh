#!/bin/sh
# Each kind of device that has no Ethernet header, but for tun, which tests/e2e/devices has.
# shellcheck shell=dash source=tests/guest/drivers/probes.sh
. tests/guest/drivers/probes.sh

CLIENT=192.0.2.10

refused() {
	field refused stats near0
}

# is_limited FAMILY...: the server has near0, and the client far0.
is_limited() {
	local family near before

	connect near0 far0
	says "attached (generic mode" xdplimit attach near0 -c /tmp/answers.yaml
	# The answers to its pings pass only as established, which takes the egress filter.
	answers_arrive near0 "$@"
	for family; do
		eval "near=\$NEAR$family"
		before=$(refused)
		far bash -c "for ((n = 0; n < 10; n++)); do echo >/dev/udp/$near/9000; done"
		becomes $((before + 7)) refused
	done
	xdplimit ban near0 $FAR4 >/dev/null
	before=$(refused)
	far bash -c "echo >/dev/udp/$NEAR4/9001"
	becomes $((before + 1)) refused
}

# tunnel SERVER_END CLIENT_END TYPE...
tunnel() {
	local here="$1" there="$2"

	shift 2
	trap 'disconnect near0' EXIT
	ip link add near0 type "$@" local "$here" remote "$there"
	client $IP link add far0 type "$@" local "$there" remote "$here"
}

over_ipv6() {
	echo 0 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6
	client sh -c 'echo 0 >/proc/sys/net/ipv6/conf/eth1/disable_ipv6'
	ip address replace 2001:db8::1/64 dev eth0 nodad
	client $IP address replace 2001:db8::10/64 dev eth1 nodad
	tunnel 2001:db8::1 2001:db8::10 "$@"
}

gre() {
	tunnel $SERVER $CLIENT gre key 5
	is_limited 4 6
}

ipip() {
	tunnel $SERVER $CLIENT ipip
	is_limited 4
}

sit() {
	tunnel $SERVER $CLIENT sit mode any
	is_limited 4 6
}

ip6gre() {
	over_ipv6 ip6gre
	is_limited 4 6
}

ip6tnl() {
	over_ipv6 ip6tnl mode any
	is_limited 4 6
}

wireguard() {
	trap 'disconnect near0' EXIT
	umask 077
	wg genkey >/tmp/near.key
	wg genkey >/tmp/far.key
	ip link add near0 type wireguard
	client $IP link add far0 type wireguard
	wg set near0 private-key /tmp/near.key listen-port 500 \
		peer "$(wg pubkey </tmp/far.key)" endpoint $CLIENT:500 allowed-ips $FAR4,$FAR6
	client wg set far0 private-key /tmp/far.key listen-port 500 \
		peer "$(wg pubkey </tmp/near.key)" endpoint $SERVER:500 allowed-ips $NEAR4,$NEAR6
	is_limited 4 6
}

ppp() {
	local options="nodetach noauth local noccp novj +ipv6"

	trap 'disconnect near0' EXIT
	modprobe ppp_async
	mkdir -p /dev/pts /etc/ppp /var/run
	mount -t devpts devpts /dev/pts
	touch /etc/ppp/options
	echo 0 >/proc/sys/net/ipv6/conf/default/disable_ipv6
	client sh -c 'echo 0 >/proc/sys/net/ipv6/conf/default/disable_ipv6'
	# shellcheck disable=SC2086
	start pppd $options ifname near0 10.0.0.1:10.0.0.2 >/tmp/pppd \
		pty "nsenter --net=/run/client pppd $options notty ifname far0"
	becomes 2 grep -c '^remote \(IP\|LL\)' /tmp/pppd
	is_limited 4 6
}

other_tunnels_are_refused() {
	trap 'ip link del many0; ip link del secure0' EXIT
	ip link add many0 type gre local $SERVER key 9
	ip link add secure0 type vti local $SERVER remote $CLIENT key 9
	refuses "multipoint GRE" xdplimit attach many0 -c /tmp/answers.yaml
	refuses "attach to the device underneath" xdplimit attach secure0 -c /tmp/answers.yaml
}

# QEMU's cards cannot fill in a checksum that is inside a tunnel.
ethtool -K eth0 tx off >/dev/null
for test in gre ipip sit ip6gre ip6tnl wireguard ppp other_tunnels_are_refused; do
	check $test
done
finish
