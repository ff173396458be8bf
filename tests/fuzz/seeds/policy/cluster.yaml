metrics: { listen: 127.0.0.1:9464 }
events: { file: events.jsonl }
cluster: { redis: "192.0.2.5:6379", name: edge, user: edge, password-file: /password, nodes: 3 }
limits: [{ name: client, rate: 300/s, scope: cluster }]
