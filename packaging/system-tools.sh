#!/bin/sh
# Installs, from Debian's packages, the programs that the tests call.
set -eu

missing=
for pair in systemd-analyze:systemd strace:strace groff:groff-base dpkg-deb:dpkg git:git chromium:chromium 'gcc:gcc libc6-dev'; do
	command -v "${pair%:*}" >/dev/null || missing="$missing ${pair#*:}"
done
[ -n "$missing" ] || exit 0

if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
	echo "The tests need more programs. On Debian: sudo apt-get install$missing" >&2
	exit 1
fi
apt-get update -qq
# shellcheck disable=SC2086 # a list of words
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing
