# shellcheck shell=dash
# What the guest's tests share. The server has eth0; the client has eth1, in a namespace of its own.

grep -q " xdplimit.guest" /proc/cmdline || {
	echo "$0 rearranges eth0 and eth1: run it with scripts/vm" >&2
	exit 2
}

SERVER=192.0.2.1
WAIT_S=60
failures=0

# Busybox's shell would prefer its own, which knows nothing of XDP. A bare guest has no other.
IP=/usr/bin/ip
[ -x $IP ] || IP=/bin/ip
ip() {
	$IP "$@"
}

client() {
	nsenter --net=/run/client "$@"
}

fail() {
	echo "$*" >&2
	exit 1
}

# same ACTUAL EXPECTED
same() {
	[ "$1" = "$2" ] || fail "expected '$2', got '$1'"
}

# says TEXT COMMAND...
says() {
	local text="$1" output

	shift
	output=$("$@" 2>&1) || fail "$*: $output"
	echo "$output" | grep -qF -- "$text" || fail "$*: expected '$text' in: $output"
}

# refuses TEXT COMMAND...
refuses() {
	local text="$1" output

	shift
	output=$("$@" 2>&1) && fail "$*: succeeded: $output"
	same "$(echo "$output" | wc -l)" 1
	says "$text" echo "$output"
}

# becomes EXPECTED COMMAND...
becomes() {
	local expected="$1" end=$(($(date +%s) + WAIT_S))

	shift
	until [ "$("$@" 2>&1)" = "$expected" ]; do
		[ "$(date +%s)" -lt $end ] || fail "$*: expected '$expected', got '$("$@" 2>&1)'"
		sleep 0.1
	done
}

# field NAME COMMAND...: the first number of that name in the command's JSON.
field() {
	local name="$1"

	shift
	xdplimit "$@" --json | grep -o "\"$name\": [0-9]*" | sed -n '1s/.* //p'
}

# The datagrams that have reached the server's stack in this test. Nothing listens for them.
arrived() {
	awk -v before="${arrived_before:-0}" '$1 == "Udp:" { n = $3 } END { print n - before }' \
		/proc/net/snmp
}

# The ping comes back once the server has dealt with all that went before it.
drain() {
	client ping -c 1 -W $WAIT_S $SERVER >/dev/null
}

# send COUNT PORT: once the link is up, which some drivers restart for a program.
send() {
	becomes 1 cat /sys/class/net/eth0/carrier
	client bash -c "for ((n = 0; n < $1; n++)); do echo >/dev/udp/$SERVER/$2; done"
	drain
}

# Moves the server's address to bond0, whose only port is eth0.
make_bond() {
	modprobe bonding max_bonds=0
	ip address flush dev eth0
	ip link set eth0 down
	ip link add bond0 type bond mode active-backup
	ip link set eth0 master bond0
	ip address add $SERVER/24 dev bond0
	ip link set bond0 up
}

# Runs a function as a test, and reports it as cmocka would.
check() {
	local status

	echo "[ RUN      ] $1"
	arrived_before=0
	arrived_before=$(arrived)
	(
		set -e
		trap 'xargs -r kill </tmp/started 2>/dev/null || true' EXIT
		: >/tmp/started
		"$1"
	)
	status=$?
	xdplimit detach eth0 >/dev/null
	if [ $IP != /bin/ip ]; then
		ip link set eth0 xdp off
		ip link set eth0 xdpgeneric off
	fi
	rm -rf /sys/fs/bpf/xdp /sys/fs/bpf/xdp-filter
	if [ $status = 0 ]; then
		echo "[       OK ] $1"
	else
		echo "[  FAILED  ] $1"
		failures=$((failures + 1))
	fi
}

# Starts a command that ends with the test at the latest.
start() {
	"$@" &
	echo $! >>/tmp/started
}

finish() {
	[ $failures = 0 ]
}

if [ ! -e /run/client ]; then
	# No IPv6, so that nothing is sent but what the tests send.
	echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6
	touch /run/client
	unshare --net=/run/client sh -c 'echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6'
	# Busybox's ip can name a namespace only by a process in it.
	client sh -c "nsenter --net=/proc/1/ns/net $IP link set eth1 netns \$\$ || exit"
	client $IP address add 192.0.2.10/24 dev eth1
	client $IP link set eth1 up
	ip address add $SERVER/24 dev eth0
	ip link set eth0 up
	ip link set lo up
fi
