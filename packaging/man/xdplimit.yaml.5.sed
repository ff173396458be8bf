# Turns docs/reference/policy.md into the Markdown of its man page, for go-md2man.

1c\
# xdplimit.yaml 5 "" "xdplimit @VERSION@"\
\
## NAME\
\
xdplimit.yaml - the policy of the XDP rate limiter\
\
## DESCRIPTION

# A man page has headings in capitals, and no links: it names the guide instead.
/^## /s/.*/\U&/
s|\[([^][]+)\]\(\.\./(guides/[a-z-]+\.md)[^)]*\)|\1 (`\2`)|g
s/\[([^][]+)\]\([^)]+\)/\1/g

$a\
\
## SEE ALSO\
\
**xdplimit**(8), the guides in @DOCDIR@/docs/, and @DOCDIR@/examples/
