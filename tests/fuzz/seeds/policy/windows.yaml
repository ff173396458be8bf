groups: { slow: }
limits:
  - name: sliding
    match: { protocol: [icmp, 253], destination: [192.0.2.0/24, "2001:db8::1"] }
    prefix: { ipv4: 24, ipv6: 48 }
    algorithm: sliding-window
    slices: 5
    rate: 5/10s
    penalty: { after: 1, within: 1s, join: slow, for: 10m, trust: any }
    observe: true
  - { name: fixed, match: { group: slow }, per: group, algorithm: fixed-window, rate: 1.5k/hour }
