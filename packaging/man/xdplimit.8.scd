xdplimit(8) "xdplimit @VERSION@"

# NAME

xdplimit - limit packets, bytes and connections in the network driver

# SYNOPSIS

*xdplimit* _COMMAND_ [_OPERAND_]... [_OPTION_]...++
*xdplimit* *--help* | *--version*

# DESCRIPTION

*xdplimit* attaches an XDP program to the interface _IF_.
The program enforces a policy on what the interface receives, with no process running.
The policy comes from the limit flags or from a file; see *xdplimit.yaml*(5).
Commands that name an interface need root.

If you are locked out, *ip link set* _IF_ *xdp off* from a console takes the limiter off
(*xdpgeneric off* in generic mode).

# COMMANDS

*init* _IF_
	Print a commented starting policy for what this host serves.

*attach* _IF_
	Make the interface run a policy and this version, in one step.
	Limits that keep their name keep their buckets and counters; bans and live members stay.
	Live rates return to the policy's.
	With no policy given, the running one stays, live rates included.

*confirm* _IF_
	Keep a change made with *--confirm*.

*detach* _IF_
	Remove everything that *attach* made. Interfaces that are joined to it go on enforcing.

*check* _FILE_
	Validate a policy and its lists.

*status* [_IF_]
	Show health, mode, version, rates and table use.

*show* _IF_
	Print the running policy, live edits included, as a file that *attach* accepts.

*set* _IF LIMIT_
	Change a running limit's *--rate*, *--burst* or *--max*.
	A rate of *+5%* or *-5%* scales the rate, the burst and the guarantees.

*stats* _IF_
	Show the counters.

*top* _IF_
	Watch the limits and the heaviest sources.

*why* _IF_|_FILE_
	Say what is flooding an interface, a capture or an access log, and print the limits that stop it.

*attacks* [_IF_ [_ID_]]
	List the attacks that *run* has recorded, past and present. With an _ID_, show one in full:
	its victim, signatures and curve, what was done and why, and how the service fared.
	*--html* _FILE_ also writes that as a page.

*capture* _IF_
	Write up to 1,000 packets a second as pcapng, each with its verdict as a comment.

*explain* _IF ADDRESS_
	Show an address's groups, its bans, and what is left in its buckets.

*ban* _IF_ [_ADDRESS_]...
	Drop packets from addresses or prefixes, on every port unless given *--ports*.

*unban* _IF_ [_ADDRESS_]...
	Lift bans; with *--ports*, only those on just these ports.

*bans* _IF_
	List the bans.

*group* *add*|*remove*|*list*|*reload* _IF_ [_GROUP_ [_ADDRESS_]...]
	Change or list a group's live members, or reread the list files.

*replay* [_FILE_]...
	Show what a policy would do to captures, access logs or a pattern.

*suggest* _FILE_...
	Find rates and bursts that this traffic would have fitted.

*run* _IF_ [_IF_]...
	Attach, then stay in the foreground and host the services that the policy names.
	Further interfaces join the first, and this one service serves them all.
	SIGHUP acts as *reload*, and SIGUSR1 as *reopen*.
	After SIGTERM the limiter goes on enforcing.
	The systemd unit *xdplimit@*_IF_ runs this; a drop-in with
	*Environment="JOIN=eth1 eth2"* gives it further interfaces.

*reload* _IF_
	Have the service reread its policy file, and wait for the result.

*reopen* [_IF_]
	Have the service, or every service, reopen its event log. No policy changes.

# OPTIONS

## Every command

*--json*
	Print JSON.

*--pin-root* _DIR_
	Keep pins here.

*-h*, *--help*
	List the command's options.

## The policy, for attach and replay

*-c*, *--config* _FILE_
	The policy file, also for *run*.
	Without it, the flags below make one limit named *default*.

*--ports* _LIST_
	Destination ports, such as 80,443,8000-8100.
	A limit requires it; *all* also limits SSH and replies.
	For *ban* and *suggest*, the ports to cover.

*--rate* _RATE_
	Such as 100/s, 30/min, 5/10s or 10Mbit/s.

*--burst* _N_
	What may pass at once; by default, a second's worth.

*--max* _N_
	Open connections at once.

*--count* _WHAT_
	*packets* (default), *bytes*, *connections*, *requests* or *open-connections*.

*--per* _WHAT_
	*source* (default), *flow*, *destination* or *all*.

*--allow* _LIST_
	Addresses or prefixes that are never limited.

*--protocol* _LIST_
	*tcp*, *udp*, *icmp*, *sctp* or a number.

*--max-sources* _N_
	Sources tracked at once; by default, up to 163,840.

*--observe*
	Count what would be refused, and refuse nothing.

## attach and run

*--mode* _MODE_
	*auto* (default), *native* or *generic*.

*--chain*
	Share the hook with other programs, through libxdp's dispatcher.

*--join* _IF_
	For *attach*: share that interface's policy, buckets, bans and counters.

*--confirm* _TIME_
	For *attach*: undo the change unless *confirm* comes in this time.

*--dry-run*
	For *attach*: load the program, print what would change, and change nothing.

*--state-dir* _DIR_
	For *run*: keep bans, live members, attacks and the last good policy here, across reboots.
	For *attacks* and *why*: read the attacks there.

## check, set, stats and status

*--check*
	Exit with 1 unless all that the policy asks for is happening.

*--base* _DIR_
	Where the policy's lists are, if not beside it.

*--tier* _NAME_
	Set one of the limit's tiers or shares.

*--print-bpftool*
	Print the equivalent *bpftool*(8) command, and change nothing.

*--watch*
	Print rates every second.

## ban, unban and group

*--for* _TIME_
	Such as 90s, 10m or 7d; by default, for good.

*--from* _FILE_
	Take addresses from a list, or from standard input if it is *-*. It may be plain text, CSV
	or JSON, and packed with gzip.

*--field* _NAME_
	The column of that list, by name or number, or the JSON key that holds the addresses.
	_FIRST_*..*_LAST_ names the two ends of a range, and _ADDRESS_*/*_LENGTH_ an address and its
	length. *\** takes every address.

*--manual*
	For *unban*: leave the bans that limits and rules have imposed.

*--close*
	For *ban*: also close the connections that the addresses have open.

## top

*--by* _KEY_
	Rank by *source*, *prefix*, *destination*, *port*, *source-port* or *length*; or by
	*requests* or *path*, which need the gate or a watched log.

## why

*--baseline* _FILE_
	A capture or a log of the usual traffic.

*--apply*
	Put the limits on packets in force as live limits, for ten minutes or as *--for* says.

*--withdraw*
	Take out all live limits, whether *--apply* or the service put them in.

## capture

*-w*, *--write* _FILE_
	Where to write, or *-* for standard output. It ends at a signal, or as *--for* says.

*--refused*
	Only the packets that are refused.

*--limit* _NAME_
	Only those that this limit refuses or queues.

## replay and suggest

*--port* _PORT_
	The port that a log's or a pattern's requests go to; by default, 80.

*--log-format* _FORMAT_
	How the access logs are written: *combined*, *caddy*, *traefik*, *haproxy*, *nginx-json*,
	*alb*, *w3c*, the text of nginx's *log_format*, or the names of JSON fields. Also for *why*.

*--to* _LIST_
	Keep only captured packets to these prefixes, also for *why*.

*--top* _N_
	How many sources to list, also for *top*.

*--html* _FILE_
	For *replay*: write a page with charts.

*--passed* _FILE_, *--refused* _FILE_
	For *replay*: write those packets as pcap.

*--pattern* _SPEC_
	For *replay*: made-up arrivals.
	It is *steady*, *spike*, *edge* or *ramp*, then any of *,rate=*_R_, *,duration=*_T_ and
	*,sources=*_N_.

*--compare*
	For *replay*: run the limit under each of the four algorithms.

*--spare* _PERCENT_
	For *suggest*: the share of sources never refused; by default, 99.9.

# EXIT STATUS

0 for success, 1 for a failure and 2 for misuse.
A command that fails changes nothing.

# ENVIRONMENT

*XDPLIMIT_PIN_ROOT*
	The default of *--pin-root*.

*STATE_DIRECTORY*
	The default of *--state-dir*.

*XDPLIMIT_HISTORY_DIR*
	Where attacks are kept if there is no state directory, in place of /var/lib/xdplimit.

*XDPLIMIT_LAUNCHER*
	The program that *run* executes to start a worker. The portable build sets it.

*XDPLIMIT_DEBUG*
	If 1, print the verifier's log.

# FILES

/etc/xdplimit/_IF_.yaml
	The policy that the unit runs.

/var/lib/xdplimit/_IF_.jsonl
	The bans and live members that the unit has saved.

/var/lib/xdplimit/_IF_.attacks/
	A file for each of the last 1,000 attacks of the last year.

/var/lib/xdplimit/_IF_.unsent, /var/lib/xdplimit/_IF_.unhealthy
	The events that *notify* has yet to send, and the failed checks that it has told of.

/var/lib/xdplimit/_IF_.pass-key
	The key that signs the gate's passes.

/var/lib/xdplimit/_IF_.policy
	The last confirmed policy and its lists, for a boot at which the file fails.

/sys/fs/bpf/xdplimit/_IF_/
	Pins.
	*bpftool*(8) can read *counters*, *limit_counters*, *limit_names* and *refused_sources*,
	and write *limits/*_NAME_ and *groups/*_NAME_.

@DOCDIR@/
	The manual, examples, a Grafana dashboard and Prometheus alert rules.

# EXAMPLES

```
xdplimit attach eth0 --ports 53 --rate 100/s --burst 200
xdplimit attach eth0 -c policy.yaml --confirm 30s
xdplimit confirm eth0
xdplimit ban eth0 192.0.2.0/24 --for 10m
```

# SEE ALSO

*xdplimit.yaml*(5), *bpftool*(8), *ip-link*(8)
