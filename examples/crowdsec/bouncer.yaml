# For /etc/crowdsec/bouncers/crowdsec-custom-bouncer.yaml.local, in place of its bin_path.
bin_path: /usr/local/sbin/xdplimit-crowdsec
feed_via_stdin: true
# Below update_frequency, or the bouncer swallows a second decision about an address.
cache_retention_duration: 100ms
