# An authoritative DNS server.
#
# There is no penalty here: the source of a UDP query is easily forged, and a ban would let
# anyone cut off a resolver. Beyond a rate, a query gets a truncated answer in place of none, and a
# real resolver asks again over TCP. So let the server take many TCP connections: in nsd, tcp-count.

groups:
  secondaries: { addresses: [198.51.100.53, "2001:db8:53::1"] }
  resolvers: { files: [lists/resolvers.txt] }
  # A load balancer or a proxy in front speaks for many clients, so no limit per source meets it.
  private: { addresses: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, "fc00::/7"] }

allow: [secondaries]    # zone transfers are never held up

limits:
  # Under a flood from random sources, the large resolvers keep most of the server. It comes
  # first because a spent cap is the cheapest refusal.
  - name: server
    match: { protocol: udp, ports: 53 }
    per: all
    rate: 200k/s
    burst: 20k
    shares:
      - { name: resolvers, match: { group: resolvers }, guarantee: 120k/s }
      - { name: rest, guarantee: 20k/s }
    action: verify

  # By network, because a reflection attack forges addresses all over its victim's.
  - name: queries
    match: { protocol: udp, ports: 53, except: private }
    prefix: { ipv4: 24, ipv6: 56 }
    rate: 200/s
    burst: 400
    tiers:
      resolvers: { rate: 10k/s, burst: 20k }
    action: verify

  # As much as over UDP, since under a flood every query may come this way.
  - name: tcp
    match: { protocol: tcp, ports: [53, 853], except: private }
    count: connections
    rate: 200/s
    burst: 400
    tiers:
      resolvers: { rate: 10k/s }
    action: verify

  - name: tcp-server
    match: { protocol: tcp, ports: [53, 853] }
    count: connections
    per: all
    rate: 20k/s
    action: verify

  # Reflected and random floods. Whatever else this host serves or forwards never meets this.
  - name: stray-udp
    match: { protocol: udp, listening: false }
    per: all
    rate: 1k/s

  - name: stray-tcp
    match: { tcp-flags: { unset: syn }, established: false }
    per: all
    rate: 2k/s

  # Answers to this host's own pings are established, and pass.
  - name: ping
    match: { protocol: icmp, established: false }
    rate: 20/s
