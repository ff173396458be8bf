# shellcheck shell=dash source=tests/guest/lab.sh
# What a client sees of the limiter's answers. The client is a namespace of its own, with one
# device, so that an answer without its tag or outside its tunnel cannot reach it.
. tests/guest/lab.sh

NEAR4=198.51.100.1 FAR4=203.0.113.7
NEAR6=2001:db8:1::1 FAR6=2001:db8:2::7
QUERY='\x12\x34\1\0\0\1\0\0\0\0\0\0\7example\3org\0\0\1\0\1'

cat >/tmp/answers.yaml <<'END'
max-sources: 1000
limits:
  - { name: dns, match: { protocol: udp, ports: 53 }, rate: 0/s, action: verify }
  - { name: closed, match: { ports: 81 }, count: connections, rate: 0/s, action: reset }
  - { name: web, match: { ports: [80, 82] }, count: connections, rate: 1/hour, burst: 2,
      action: verify }
  - { name: each, match: { protocol: udp, ports: 9000 }, rate: 1/hour, burst: 3 }
  - { name: strays, match: { protocol: icmp, established: false }, rate: 0/s }
END

far() {
	nsenter --net=/run/far "$@"
}

# connect NEAR_DEVICE FAR_DEVICE: the second is in the client's namespace, and moves to the far one.
connect() {
	touch /run/far
	unshare --net=/run/far true
	far sh -c "nsenter --net=/run/client $IP link set $2 netns \$\$ || exit"
	far $IP link set "$2" up
	far $IP address add $FAR4 dev "$2"
	far $IP address add $FAR6 dev "$2" nodad
	far $IP route add $NEAR4 dev "$2"
	far $IP route add $NEAR6 dev "$2"
	echo 0 >"/proc/sys/net/ipv6/conf/$1/disable_ipv6"
	ip link set "$1" up
	ip address add $NEAR4 dev "$1"
	ip address add $NEAR6 dev "$1" nodad
	ip route add $FAR4 dev "$1" src $NEAR4
	ip route add $FAR6 dev "$1"
}

# disconnect DEVICE...: deletes the far namespace, and those devices of the server.
disconnect() {
	local device

	set +e
	xargs -r kill </tmp/started
	wait
	for device in $(far $IP -brief link | sed 's/[@ ].*//'); do
		far $IP link del "$device"
	done
	umount /run/far
	for device; do
		xdplimit detach "$device" >/dev/null
		ip link del "$device"
	done
	ip link set eth0 up
	ip address replace $SERVER/24 dev eth0
} 2>/dev/null

# reaches ADDRESS [SIZE]: the server's ping is answered, once the link is up.
reaches() {
	becomes 0 sh -c "ping -c 1 -W 1 -s ${2:-56} $1 >/dev/null; echo \$?"
}

# The ID and the flags of the answer to a query, or nothing.
ask() {
	far bash -c "exec 3<>/dev/udp/$1/53 && printf '$QUERY' >&3 && timeout 3 head -c 4 <&3" |
		od -An -tx1 | tr -d ' '
}

knock() {
	far timeout -s KILL 10 bash -c "</dev/tcp/$1/$2 && echo open" 2>&1 |
		tail -n 1 | sed 's/.*: //'
}

# answers_arrive INTERFACE FAMILY...: under answers.yaml, for each of 4 and 6.
answers_arrive() {
	local interface="$1" family near before

	shift
	echo hello >/tmp/index.html
	start httpd -f -p 80 -h /tmp
	for family; do
		eval "near=\$NEAR$family; reaches \$FAR$family"
		same "$(ask "$near")" 12348380
		same "$(knock "$near" 81)" "Connection refused"
		# SYNs to a closed port spend the burst and complete no handshake, as forged ones do.
		before=$(field challenged stats "$interface")
		knock "$near" 82 >/dev/null
		knock "$near" 82 >/dev/null
		same "$(knock "$near" 80)" open
		[ "$(field challenged stats "$interface")" -gt "$before" ] || fail "no challenge"
	done
}
