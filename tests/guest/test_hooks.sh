#!/bin/sh
# What needs more of the kernel than XDP: sockops and inet_diag, tc, and AF_XDP with a TAP device.
# shellcheck shell=dash source=tests/guest/lab.sh
. "${0%/*}/lab.sh"

fetch() {
	client timeout $WAIT_S wget -q -O - "http://$SERVER:$1/" 2>&1 || true
}

listeners() {
	netstat -ltn | grep -c ":$1 "
}

serve() {
	echo hello >/tmp/index.html
	start httpd -f -p "$1" -h /tmp
	becomes 1 listeners "$1"
}

hold() {
	start nsenter --net=/run/client bash -c "exec 3<>/dev/tcp/$SERVER/$1 && read -r -u 3"
}

established() {
	netstat -tn | grep -c ":$1 .*ESTABLISHED"
}

policy() {
	printf 'max-sources: 1000\nresponder: { listen: "127.0.0.1:8429" }\nlimits: [%s]\n' "$1" \
		>/tmp/policy.yaml
}

# run_policy LIMIT [FLAG...]
run_policy() {
	policy "$1"
	shift
	start xdplimit run eth0 -c /tmp/policy.yaml "$@" >/dev/null
	becomes 1 listeners 8429
}

open_connections_are_capped() {
	local first

	serve 80
	hold 80
	first=$!
	becomes 1 established 80
	policy '{ name: a, match: { ports: 80 }, count: open-connections, max: 2, action: reset }'
	says attached xdplimit attach eth0 -c /tmp/policy.yaml
	same "$(field open status eth0)" 1
	hold 80
	becomes 2 field open status eth0
	says "Connection refused" fetch 80
	kill $!
	becomes 1 field open status eth0
	# Nothing reports the close of one that is older than the limit; the next SYN finds it out.
	kill $first
	becomes 0 established 80
	same "$(fetch 80)" hello
	becomes 0 field open status eth0
}

a_refused_connection_is_diverted() {
	serve 81
	run_policy '{ name: a, match: { ports: 81 }, count: connections, rate: 1/hour, burst: 1,
		action: { divert: 8429 } }'
	same "$(fetch 81)" hello
	says "429 Too Many Requests" fetch 81
}

queue_delivers() {
	becomes 0 listeners 8429
	run_policy '{ name: a, match: { ports: 9000 }, algorithm: leaky-bucket, rate: 5/s,
		queue: 20 }' "$@"
	becomes 1 sh -c 'xdplimit status eth0 | grep -c healthy'
	send 8 9000
	becomes 8 arrived
	[ "$(field queued stats eth0)" -gt 0 ] || fail "nothing waited"
}

early_packets_wait_and_are_delivered() {
	queue_delivers
}

a_chained_service_follows_a_change() {
	queue_delivers --chain
	sed -i 's/9000/9001/' /tmp/policy.yaml
	says "updated (native mode, chained" xdplimit attach eth0 -c /tmp/policy.yaml
	send 8 9001
	becomes 16 arrived
	says detached xdplimit detach eth0
	becomes 0 listeners 8429
}

check open_connections_are_capped
check a_refused_connection_is_diverted
check early_packets_wait_and_are_delivered
check a_chained_service_follows_a_change
finish
