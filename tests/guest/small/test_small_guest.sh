#!/bin/sh
# Each example, and `init`'s policy, runs with its service in a guest of 256 MiB. That includes a
# reload, during which the old program and the new are both loaded.
# shellcheck shell=dash source=tests/guest/lab.sh
. "${0%/*}/../lab.sh"

MOST_KIB=$((256 * 1024))
HERE=/proc/1/ns/net
SERVICE=role=service,host=$HERE,to=0.0.0.0

oom_kills() {
	awk '$1 == "oom_kill" { print $2 }' /proc/vmstat
}

has_started_or_ended() {
	if xdplimit status eth0 --json 2>&1 | grep -q '"service": true' || [ ! -e "/proc/$1/exe" ]; then
		echo yes
	fi
}

program_is_not() {
	[ "$(field program_id status eth0)" != "$1" ] && echo replaced
}

# runs_and_reloads POLICY
runs_and_reloads() {
	local kills service program

	kills=$(oom_kills)
	cp "$1" /tmp/policy.yaml
	start xdplimit run eth0 -c /tmp/policy.yaml
	service=$!
	becomes yes has_started_or_ended "$service"
	says "service running" xdplimit status eth0
	client flood eth1 --syn --port 443 --random --sources 1000000 --rate 1000 --seconds 1 >/dev/null
	drain
	[ "$(field packets stats eth0)" -gt 0 ] || fail "the program saw nothing"

	program=$(field program_id status eth0)
	echo "answers: 500k/s" >>/tmp/policy.yaml
	kill -HUP "$service"
	becomes replaced program_is_not "$program"
	drain
	grep MemAvailable /proc/meminfo
	kill "$service"
	wait "$service"
	same "$(oom_kills)" "$kills"
}

the_guest_is_small() {
	[ "$(awk '$1 == "MemTotal:" { print $2 }' /proc/meminfo)" -le $MOST_KIB ] ||
		fail "run this with VM_MEMORY=256M"
}

# On a host for which it writes every limit that it knows.
the_policy_of_init_runs() {
	echo 1 >/proc/sys/net/ipv4/ip_forward
	start play $HERE eth0 $SERVICE,protocol=6,port=443 $SERVICE,protocol=17,port=53-54 >/tmp/played
	becomes ready cat /tmp/played
	xdplimit init eth0 >/tmp/init.yaml
	runs_and_reloads /tmp/init.yaml
}

the_example_runs() {
	runs_and_reloads "$example"
}

ln -s "$PWD/examples/lists" /tmp/lists
check the_guest_is_small
for example in examples/*.yaml; do
	echo "$example"
	check the_example_runs
done
check the_policy_of_init_runs
finish
