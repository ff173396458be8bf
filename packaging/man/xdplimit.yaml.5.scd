xdplimit.yaml(5) "xdplimit @VERSION@"

# NAME

xdplimit.yaml - the policy of the XDP rate limiter

# DESCRIPTION

A policy says whom to allow, whom to deny, and how to limit the rest.
*xdplimit check* validates it.
Unknown and repeated keys are errors.
A list of one item can be written as the item.

A source in *allow* passes.
Then one in *deny*, or under a ban, is dropped.
Then every limit that matches must admit the packet; the first that refuses chooses the
action, and none is charged.

Rates are written like 100/s, 30/min, 5/10s, 15k/s or 10Mbit/s; sizes like 64kB or 1MiB;
times like 500ms, 90s, 10m or 7d.
Defaults are in parentheses.

# KEYS

Those after *limits* act only under *xdplimit run*.

@KEYS@

# EXAMPLE

```
groups:
  office: { addresses: [198.51.100.0/24] }
allow: [office]
limits:
  - name: client
    match: { ports: [80, 443] }
    count: connections
    rate: 100/s
    burst: 200
    penalty: { after: 50, within: 10s, ban: 10m }
```

# SEE ALSO

*xdplimit*(8), @DOCDIR@/docs/reference/policy.md
