# A website on ports 80 and 443. New connections to other ports, SSH among them, and all
# that are open, meet only `allow` and `deny`.
#
#   xdplimit check examples/website.yaml
#   xdplimit attach eth0 -c examples/website.yaml --confirm 30s
#   xdplimit confirm eth0
#
# That stops floods of packets and connections. For floods of requests, also start `xdplimit run`,
# and have the web server ask the gate. For nginx, that is the line `xdplimit 127.0.0.1:8430;`.
# Recipes for the others are in gate/.

groups:
  office: { addresses: [198.51.100.0/28, "2001:db8:1::/48"] }
  cdn:                                          # its ranges, if there is one in front
  blocked: { files: [lists/blocked.txt] }       # relative to this file
  crawlers:                                     # verified by DNS, so a fake gains nothing
    dns: [googlebot.com, search.msn.com, applebot.apple.com, yandex.com]
  # A load balancer or a proxy in front speaks for many clients, so no limit per source meets it.
  private: { addresses: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, "fc00::/7"] }

allow: [office, cdn]
deny: [blocked]

# These two keep the application up with no number to guess. While it is well, nobody is refused.
# While it is strained, those who were here before and the crawlers go first, and newcomers are
# challenged. `adaptive` also finds floods of packets that the limits below do not name.
gate: { listen: 127.0.0.1:8430 }
adaptive: {}

limits:
  # What the server can take: set it from a load test. A forged flood fills this, and real clients
  # then get in by proving their address, which costs them a round trip. It comes first because a
  # spent cap is the cheapest refusal.
  - name: origin
    match: { ports: [80, 443] }
    count: connections
    per: all
    rate: 10k/s
    action: verify

  # A browser opens a handful of connections, and the burst leaves room for several behind one
  # NAT. Beyond it, a SYN must prove its source, so a forger cannot use up a customer's rate.
  - name: client
    match: { ports: [80, 443], except: private }
    count: connections
    rate: 20/s
    burst: 100
    tiers:
      crawlers: { rate: 100/s, burst: 200 }
    action: verify
    # Only a source's own completed handshakes can earn this, so forged SYNs ban nobody.
    penalty: { after: 200, within: 10s, ban: 2m }

  # Slow clients that hold connections and send nothing. Give the web server room for this many
  # from each of a botnet's addresses, as with nginx's `worker_connections 8192`.
  - name: hogs
    match: { ports: [80, 443], except: private }
    count: open-connections
    max: 100
    action: verify

  # Holds a sender that spreads itself over neighbouring addresses.
  - name: network
    match: { ports: [80, 443], except: private }
    count: connections
    prefix: { ipv4: 24, ipv6: 48 }
    rate: 500/s
    action: verify

  # Floods that belong to no connection. These limits never see one that this host has answered
  # or begun.
  - name: stray-tcp
    match: { tcp-flags: { unset: syn }, established: false }
    per: all
    rate: 2k/s
  - name: stray-syn-acks
    match: { tcp-flags: { set: [syn, ack] }, established: false }
    per: all
    rate: 1k/s
  # Reflected and random floods. Whatever else this host serves or forwards never meets this.
  - name: stray-udp
    match: { protocol: udp, listening: false }
    per: all
    rate: 10k/s

  # One address's requests, however few connections carry them. This spares the web server itself,
  # and leaves room for page after page of a thousand images.
  - name: requests
    at: gate
    match: { except: private }
    rate: 300/s
    burst: 5000
    penalty: { after: 3000, within: 10s, ban: 2m, close: true }
