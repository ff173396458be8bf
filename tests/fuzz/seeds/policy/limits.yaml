max-sources: 5k
observe: true
fragments: { rate: 100/s, burst: 300 }
groups:
  office: { addresses: [198.51.100.0/24, "2001:db8:1::/48", 192.0.2.1-192.0.2.9] }
  bad: { files: [level1.netset, "/a b.txt"] }
allow: [office]
deny: bad
limits:
  - name: client
    match: { protocol: tcp, ports: [80, 8000-8100], except: [bad, known] }
    count: requests
    rate: 100/s
    burst: 200
    tiers:
      office: { rate: 1000/min, burst: 2k }
    action: reset
    penalty: { after: 50, within: 10s, ban: 1h30m, trust: handshake }
