limits:
  - name: origin
    count: bytes
    per: all
    rate: 10Mbit/s
    burst: 64KiB
    action: { redirect: eth0.100 }
    shares:
      - { name: dns, match: { source-ports: 53 }, guarantee: 1MB/s, burst: 9kB }
      - { name: rest }
