# The rates of examples/dns.yaml, with nothing that follows flows or verifies.
groups:
  secondaries: { addresses: [198.51.100.53, "2001:db8:53::1"] }
  resolvers: { files: [../../../examples/lists/resolvers.txt] }
allow: [secondaries]
limits:
  - name: queries
    match: { protocol: udp, ports: 53 }
    prefix: { ipv4: 24, ipv6: 56 }
    rate: 200/s
    burst: 400
    tiers:
      resolvers: { rate: 10k/s, burst: 20k }
  - name: tcp
    match: { protocol: tcp, ports: [53, 853] }
    count: connections
    rate: 10/s
    burst: 40
    tiers:
      resolvers: { rate: 200/s }
    action: reset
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
fragments: { rate: 100/s }
