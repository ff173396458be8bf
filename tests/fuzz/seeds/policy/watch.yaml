groups: { slow: {} }
watch:
  log: access.log
  rules:
    - { name: login, match: { path: [/login, "/*.php"], status: [401, 5xx] }, rate: 5/min, burst: 10, penalty: { ban: 1h } }
    - { name: bots, match: { user-agent: [Bot, "-"], missing-cookie: id }, rate: 1/s, penalty: { join: slow, for: 10m }, observe: true }
