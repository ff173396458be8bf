#!/bin/sh
# Native mode on drivers other than veth's.
# shellcheck shell=dash source=tests/guest/lab.sh
. "${0%/*}/lab.sh"

limit() {
	xdplimit attach "$1" --ports "$2" --rate 1/hour --burst 10 --max-sources 1000
}

limits_natively() {
	says "attached (native mode" limit "$1" 9000
	send 6 9000
	says "updated (native mode" limit "$1" 9000-9001
	send 9 9000
	same "$(arrived) $(field refused stats "$1")" "10 5"
	says detached xdplimit detach "$1"
	send 3 9000
	same "$(arrived)" 13
}

a_card_is_limited_natively() {
	limits_natively eth0
}

a_bond_is_limited_natively() {
	trap 'ip link del bond0; ip link set eth0 up; ip address add $SERVER/24 dev eth0' EXIT
	make_bond
	limits_natively bond0
}

check a_card_is_limited_natively
check a_bond_is_limited_natively
finish
