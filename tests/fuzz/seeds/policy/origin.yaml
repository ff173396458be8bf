limits: { name: origin, count: connections, per: all, rate: 2000/s }
watch:
  log: /access.log
  breaker: { limit: origin, errors: 50%, slow: 2s, within: 10s, min-requests: 20, cooldown: 5s, trickle: 5/s }
  backpressure: { limit: origin, latency: 500ms, accept-queue: 100, floor: 10% }
