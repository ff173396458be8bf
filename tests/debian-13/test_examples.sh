#!/bin/sh
# Runs in the guest that `run` boots.
# shellcheck shell=dash source=tests/guest/lab.sh
. tests/guest/lab.sh

every_example_attaches() {
	local example

	for example in /usr/share/doc/xdplimit/examples/*.yaml; do
		says "attached (native mode" xdplimit attach eth0 -c "$example"
		drain
		says detached xdplimit detach eth0
		echo "${example##*/} attaches"
	done
}

check every_example_attaches
finish
