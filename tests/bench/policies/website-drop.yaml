# The rates of examples/website.yaml, with nothing that follows flows or verifies.
groups:
  office: { addresses: [198.51.100.0/28, "2001:db8:1::/48"] }
  crawlers: { files: [../../../examples/lists/crawlers.json] }
  blocked: { files: [../../../examples/lists/blocked.txt] }
allow: [office]
deny: [blocked]
limits:
  - name: client
    match: { ports: [80, 443] }
    count: connections
    rate: 20/s
    burst: 100
    tiers:
      crawlers: { rate: 100/s, burst: 200 }
    penalty: { after: 200, within: 10s, ban: 2m }
  - name: hogs
    match: { ports: [80, 443] }
    count: open-connections
    max: 200
  - name: network
    match: { ports: [80, 443] }
    count: connections
    prefix: { ipv4: 24, ipv6: 48 }
    rate: 500/s
  - name: origin
    match: { ports: [80, 443] }
    count: connections
    per: all
    rate: 10k/s
    observe: true
