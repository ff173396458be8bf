# A website on ports 80 and 443. Other ports, SSH among them, meet only `allow` and `deny`.
#
#   xdplimit check examples/website.yaml
#   xdplimit attach eth0 -c examples/website.yaml --confirm 30s
#   xdplimit confirm eth0
#
# Behind a CDN every packet comes from the CDN, so put its ranges in `allow`.

groups:
  office: { addresses: [198.51.100.0/28, "2001:db8:1::/48"] }
  crawlers: { files: [lists/crawlers.json] }    # relative to this file
  blocked: { files: [lists/blocked.txt] }

allow: [office]
deny: [blocked]

limits:
  # A browser opens a handful of connections, and the burst leaves room for several behind one
  # NAT. Connections that are already open are not touched.
  - name: client
    match: { ports: [80, 443] }
    count: connections
    rate: 20/s
    burst: 100
    tiers:
      crawlers: { rate: 100/s, burst: 200 }
    # Only a source's own completed handshakes can earn this, so forged SYNs ban nobody.
    penalty: { after: 200, within: 10s, ban: 2m }

  # Slow clients that hold connections and send nothing.
  - name: hogs
    match: { ports: [80, 443] }
    count: open-connections
    max: 200

  # Holds a sender that spreads itself over neighbouring addresses.
  - name: network
    match: { ports: [80, 443] }
    count: connections
    prefix: { ipv4: 24, ipv6: 48 }
    rate: 500/s

  # What the server can take. It only counts for now: set the rate from a load test, watch
  # `xdplimit stats eth0`, and then remove `observe`.
  - name: origin
    match: { ports: [80, 443] }
    count: connections
    per: all
    rate: 10k/s
    observe: true
