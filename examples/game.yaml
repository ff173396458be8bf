# A game server on UDP port 27015.
#
# Many players may share an address behind a NAT, so nothing here limits an address's players
# together. A flow is established once the server has answered it, and only new flows are limited
# by address. An abuser who changes ports can keep newcomers at their address out, but nobody who
# is playing.

limits:
  # One player: set it to a few times your game's tick rate.
  - name: player
    match: { protocol: udp, ports: 27015, established: true }
    per: flow
    rate: 200/s
    burst: 400

  - name: newcomers
    match: { protocol: udp, ports: 27015, established: false }
    rate: 20/s
    burst: 100

  # Forged and reflected floods, to any port. Answers to this host's own queries pass.
  - name: stray-udp
    match: { protocol: udp, established: false }
    per: all
    rate: 5k/s

  - name: stray-tcp
    match: { tcp-flags: { unset: syn }, established: false }
    per: all
    rate: 2k/s

  # SSH and the server's other TCP ports stay open to real clients under a SYN flood.
  - name: handshakes
    match: { protocol: tcp }
    count: connections
    per: all
    rate: 1k/s
    action: verify
