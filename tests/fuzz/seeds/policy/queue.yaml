limits:
  - { name: smooth, per: flow, algorithm: leaky-bucket, rate: 100/s, queue: 400, overflow: oldest, max-wait: 2s }
  - { name: open, match: { ports: 22 }, count: open-connections, max: 10 }
