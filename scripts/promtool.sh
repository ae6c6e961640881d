#!/bin/sh
# Puts Debian's promtool at the given path. In Debian 12 it comes with the
# Prometheus server, so the package is unpacked: installing it would start that.
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

download() { (cd "$work" && { apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus; }); }
download || { apt-get update -qq && download; }
dpkg-deb --extract "$work"/*.deb "$work/files"
install -D "$work/files/usr/bin/promtool" "$1"
