# A shop on a day when more people come than it can serve. The plan admits what the servers can
# take, and decides who waits. A dropped SYN is sent again by the browser a second later.
# This is the first gate. The second, which sees URLs, is sale-day.nginx.conf.
#
#   xdplimit set eth0 shop --rate +10%                     # there is room: admit more
#   xdplimit group add eth0 checkout 192.0.2.7 --for 20m   # from the shop, when a basket fills

groups:
  office: { addresses: [198.51.100.0/28] }
  payments: { addresses: [198.51.100.64/28] }    # the payment provider's callbacks
  checkout:                                      # live members only
  customers: { files: [lists/customers.csv] }
  crawlers: { files: [lists/crawlers.json] }
  blocked: { files: [lists/blocked.txt] }

allow: [office, payments]
deny: [blocked]

limits:
  # A refused packet is charged to no limit, so one greedy client cannot use up the shop's cap.
  - name: client
    match: { ports: [80, 443] }
    count: connections
    rate: 10/s
    burst: 60

  # All crawlers together, who can come back tomorrow.
  - name: crawlers
    match: { ports: [80, 443], group: crawlers }
    count: connections
    per: group
    algorithm: fixed-window
    rate: 300/min
    action: reset

  # Each share gets its guarantee if it asks. What is left goes to the first that wants it.
  - name: shop
    match: { ports: [80, 443] }
    count: connections
    per: all
    rate: 15000/s
    shares:
      - { name: checkout, match: { group: checkout }, guarantee: 9000/s }
      - { name: customers, match: { group: customers }, guarantee: 3000/s }
      - { name: visitors, guarantee: 1000/s }

# With `xdplimit run`: admit fewer while the shop is slow. There is no breaker, since an open one
# would keep visitors from the stale pages that nginx serves in an outage.
watch:
  log: /var/log/nginx/shop.log
  backpressure: { limit: shop, latency: 1s, accept-queue: 200, floor: 25% }
