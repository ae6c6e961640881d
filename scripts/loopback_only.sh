#!/bin/sh
# Runs a command in a network namespace that has only loopback, as Ray probes outside
# addresses when it starts. No process of the command's outlives it.
set -eu

isolate="unshare --net --pid --fork --kill-child --mount-proc"
[ "$(id -u)" = 0 ] || isolate="$isolate --map-root-user"
if ! refusal=$($isolate true 2>&1); then
	echo "$0: cannot make a network namespace, and Ray is not started without one: $refusal" >&2
	echo "It takes Linux, util-linux's unshare, and root or unprivileged user namespaces." >&2
	exit 1
fi

# What `ip link set lo up` does: SIOCSIFFLAGS with IFF_UP.
up='import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))'
# The shell stays, as the process that waits for orphans.
exec $isolate sh -ec 'python3 -c "$0"; "$@"; exit' "$up" "$@"
