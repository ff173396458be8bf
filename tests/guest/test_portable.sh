#!/bin/sh
# The portable build, in a guest that holds nothing but busybox. Run it with `make test-portable`.
# shellcheck shell=dash source=tests/guest/lab.sh
. "${0%/*}/lab.sh"

# As awkward a home as any: closed to the workers' user, and reached through a link.
home="/tmp/root's: own"
mkdir -m 700 "$home"
tar -xzf "$(find / -xdev -name xdplimit-portable.tar.gz)" -C "$home"
ln -s "$home"/*/xdplimit /bin/xdplimit
cd / || exit

# answers COUNT: how many of so many pings are answered. The last waits a second in vain.
answers() {
	client ping -q -c "$1" -i 0.02 -W 1 $SERVER | sed -n 's/.* \([0-9]*\) packets received.*/\1/p'
}

limit_pings() {
	xdplimit attach eth0 --protocol icmp --ports all --rate 1/hour --burst 5 --max-sources 1000 "$@"
}

serve() {
	printf 'max-sources: 1000\n%s\n' "$1" >/tmp/policy.yaml
	start xdplimit run eth0 -c /tmp/policy.yaml >/dev/null
}

scraped() {
	wget -q -O - http://127.0.0.1:9464/metrics 2>/dev/null | grep -c "$1"
}

the_guest_has_no_library() {
	same "$(find / -xdev \( -name '*.so' -o -name '*.so.*' \) ! -path "$home/*")" ""
}

it_limits_and_bans() {
	says "attached (native mode" limit_pings
	same "$(answers 8)" 5
	becomes 3 field refused stats eth0
	xdplimit ban eth0 192.0.2.10 --for 1h
	same "$(answers 2)" 0
	says banned xdplimit stats eth0
	says 192.0.2.10 xdplimit bans eth0
}

it_brings_the_dispatcher() {
	says chained limit_pings --chain
	same "$(answers 8)" 5
}

# The one worker serves from a sandbox, and the other looks up a name from one.
its_workers_serve_metrics_and_find_redis_by_name() {
	echo "127.0.0.1 redis.test" >/etc/hosts
	start sh -c 'sleep 600 | nc -l -p 6379 >/tmp/heard'
	serve 'metrics: { listen: "127.0.0.1:9464" }
cluster: { name: edge, redis: "redis.test:6379" }'
	becomes 1 scraped '^xdplimit_build_info'
	becomes yes sh -c '[ -s /tmp/heard ] && echo yes'
	same "$(cat /proc/$!/comm)" xdplimit
}

why_names_a_flood() {
	echo 'max-sources: 1000' >/tmp/policy.yaml
	xdplimit attach eth0 -c /tmp/policy.yaml
	start nsenter --net=/run/client ping -q -i 0.001 -w $WAIT_S -s 333 $SERVER >/dev/null
	becomes 1 sh -c 'xdplimit why eth0 | grep -c "^#   icmp.*192.0.2.1"'
}

top_draws_with_its_own_terminfo() {
	limit_pings --mode native
	start sh -c 'TERM=xterm exec xdplimit top eth0 </dev/tty1 >/dev/tty1'
	becomes 1 grep -c default /dev/vcs1
}

check the_guest_has_no_library
check it_limits_and_bans
check it_brings_the_dispatcher
check its_workers_serve_metrics_and_find_redis_by_name
check why_names_a_flood
check top_draws_with_its_own_terminfo
finish
