#!/bin/sh
# Answers, queues and jumbo frames in native mode, on the cards eth0 and eth2.
# shellcheck shell=dash source=tests/guest/drivers/probes.sh
. tests/guest/drivers/probes.sh

DRIVER=$(ethtool -i eth0 | sed -n 's/^driver: //p')

strips() {
	for card; do
		ethtool -k "$card" | sed -n 's/^rx-vlan-offload: //p'
	done | xargs
}

# attach INTERFACE TEXT...: under answers.yaml, and it says each of those.
attach() {
	local text

	xdplimit attach "$1" -c /tmp/answers.yaml >/tmp/said 2>&1 || fail "$(cat /tmp/said)"
	shift
	for text; do
		says "$text" cat /tmp/said
	done
}

# add_vlan PARENT
add_vlan() {
	ip link add link "$1" name vlan7 type vlan id 7
	client $IP link add link eth1 name vlan7 type vlan id 7
	connect vlan7 vlan7
}

answers_keep_their_tags_on_a_vlan() {
	trap 'disconnect vlan7' EXIT
	add_vlan eth0
	attach eth0 "(native mode" "eth0: VLAN stripping" "$DRIVER, restarts the link"
	answers_arrive eth0 4 6

	ethtool -K eth0 rxvlan on >/dev/null
	reaches $FAR4
	same "$(ask $NEAR4)" ""
	xdplimit status eth0 --check 2>&1 | grep -q "strips VLAN tags again" || fail "health passes"
	attach eth0 "eth0: VLAN stripping"
	same "$(ask $NEAR4)" 12348380
	says "(generic mode" xdplimit attach eth0 --mode generic
	same "$(strips eth0)" on
	reaches $FAR4
	same "$(ask $NEAR4)" 12348380
	says detached xdplimit detach eth0

	says "(native mode, chained" xdplimit attach eth0 -c /tmp/answers.yaml --chain
	reaches $FAR4
	same "$(ask $NEAR4)" 12348380
	says detached xdplimit detach eth0
	same "$(strips eth0)" on
}

answers_keep_their_tags_on_a_bond_as_its_ports_change() {
	trap 'disconnect vlan7 bond0; ip link set eth2 down' EXIT
	make_bond
	add_vlan bond0
	attach bond0 "(native mode" "eth0: VLAN stripping" "eth0: its driver, $DRIVER, restarts"
	answers_arrive bond0 4 6

	start xdplimit run bond0 -c /tmp/answers.yaml >/dev/null 2>&1
	# QEMU's vmxnet3 ignores the address that a bond gives it.
	ip link set eth2 promisc on master bond0
	becomes "off off" strips eth0 eth2
	becomes "" ip link set bond0 type bond active_slave eth2
	reaches $FAR6
	same "$(ask $NEAR4) $(ask $NEAR6)" "12348380 12348380"
	ip link set eth0 nomaster
	becomes "on off" strips eth0 eth2

	kill -KILL $!
	ip link del bond0
	xdplimit detach bond0 >/dev/null
	same "$(strips eth0 eth2)" "on on"
}

answers_keep_their_tags_on_the_trunk_of_a_bridge() {
	trap 'disconnect br0' EXIT
	ip link add br0 type bridge vlan_filtering 1 mcast_snooping 0
	ip link set eth0 master br0
	bridge vlan add dev eth0 vid 7
	bridge vlan add dev br0 vid 7 pvid untagged self
	client $IP link add link eth1 name vlan7 type vlan id 7
	connect br0 vlan7
	attach eth0 "(native mode" "eth0: VLAN stripping"
	answers_arrive eth0 4 6
	says detached xdplimit detach eth0
	same "$(strips eth0)" on
}

a_card_with_no_vlans_is_left_alone() {
	trap 'disconnect; ip address del $NEAR4/32 dev eth0
		echo 1 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6' EXIT
	client $IP link add link eth1 name plain type macvlan
	connect eth0 plain
	attach eth0 "(native mode"
	same "$(strips eth0)" on
	answers_arrive eth0 4 6
}

a_veth_with_a_vlan_is_limited_in_generic_mode() {
	trap 'disconnect veth0' EXIT
	ip link add veth0 up type veth peer name veth1 netns /run/client
	client $IP link set veth1 up
	ip link add link veth0 name vlan7 type vlan id 7
	client $IP link add link veth1 name vlan7 type vlan id 7
	connect vlan7 vlan7
	attach veth0 "(generic mode" "without their VLAN tags"
	answers_arrive veth0 4
}

a_queue_on_a_bond_delivers_everything() {
	trap 'disconnect bond0' EXIT
	make_bond
	echo '{ max-sources: 1000, limits: [{ name: a, match: { ports: 9000 }, rate: 10/s,
		algorithm: leaky-bucket, queue: 50 }] }' >/tmp/policy.yaml
	refuses "a bond cannot feed the queue" xdplimit attach bond0 -c /tmp/policy.yaml --mode native
	attach bond0 "(native mode"
	start xdplimit run bond0 -c /tmp/policy.yaml >/dev/null 2>/tmp/said
	becomes 1 grep -c "updated (generic mode" /tmp/said
	becomes 1 sh -c 'xdplimit status bond0 | grep -c healthy'
	drain
	send 30 9000
	becomes 30 arrived
	[ "$(field queued stats bond0)" -gt 0 ] || fail "nothing waited"
}

set_mtu() {
	ip link set eth0 mtu "$1"
	client $IP link set eth1 mtu "$1"
}

# With LRO, which generic mode turns off, as it was when the host started.
jumbo_frames_go_on_arriving() {
	local mtu

	trap 'set_mtu 1500' EXIT
	for mtu in 3400 9000; do
		ethtool -K eth0 lro on >/dev/null 2>&1 || true
		set_mtu $mtu
		reaches 192.0.2.10 $((mtu - 28))
		attach eth0 "(generic mode"
		reaches 192.0.2.10 $((mtu - 28))
		says detached xdplimit detach eth0
	done
	ethtool -K eth0 lro on >/dev/null 2>&1 || true
	set_mtu 1500
	attach eth0 "(native mode"
	says detached xdplimit detach eth0
	set_mtu 9000
	reaches 192.0.2.10 8972
}

an_mtu_that_is_raised_later_fails_health() {
	trap 'set_mtu 1500' EXIT
	attach eth0 "(native mode"
	set_mtu 9000
	xdplimit status eth0 --check 2>&1 | grep -q "loses jumbo frames" || fail "health passes"
	attach eth0 "(generic mode"
}

check answers_keep_their_tags_on_a_vlan
check answers_keep_their_tags_on_a_bond_as_its_ports_change
check answers_keep_their_tags_on_the_trunk_of_a_bridge
check a_card_with_no_vlans_is_left_alone
check a_veth_with_a_vlan_is_limited_in_generic_mode
check a_queue_on_a_bond_delivers_everything
check jumbo_frames_go_on_arriving
[ "$DRIVER" != vmxnet3 ] || check an_mtu_that_is_raised_later_fails_health
finish
