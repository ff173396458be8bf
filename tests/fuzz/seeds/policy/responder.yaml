groups: { verified: {} }
limits:
  - { name: web, match: { ports: 80 }, count: connections, per: destination, rate: 0/s, action: { divert: 8429 } }
responder:
  - { listen: "[::1]:8429", status: 503, page: busy.html, retry-after: 30s }
  - { listen: 127.0.0.1:8429, proxy: true, challenge: { join: verified, for: 1h, difficulty: 12 } }
