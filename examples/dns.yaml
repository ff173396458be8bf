# An authoritative DNS server.
#
# There is no penalty here: the source of a UDP query is easily forged, and a ban would let
# anyone cut off a resolver.

groups:
  secondaries: { addresses: [198.51.100.53, "2001:db8:53::1"] }
  resolvers: { files: [lists/resolvers.txt] }

allow: [secondaries]    # zone transfers are never held up

limits:
  # By network, because a reflection attack forges addresses all over its victim's.
  - name: queries
    match: { protocol: udp, ports: 53 }
    prefix: { ipv4: 24, ipv6: 56 }
    rate: 200/s
    burst: 400
    tiers:
      resolvers: { rate: 10k/s, burst: 20k }

  # A reset sends the client to another name server at once.
  - name: tcp
    match: { protocol: tcp, ports: [53, 853] }
    count: connections
    rate: 10/s
    burst: 40
    tiers:
      resolvers: { rate: 200/s }
    action: reset

  # Under a flood from random sources, the large resolvers keep most of the server.
  - name: server
    match: { protocol: udp, ports: 53 }
    per: all
    rate: 200k/s
    burst: 20k
    shares:
      - { name: resolvers, match: { group: resolvers }, guarantee: 120k/s }
      - { name: rest, guarantee: 20k/s }

  - name: ping
    match: { protocol: icmp }
    rate: 20/s

# A query fits in one packet, so few fragments are honest.
fragments: { rate: 100/s }
