#!/bin/sh
# Builds a .deb and a tarball into a folder (default dist). GOARCH picks the processor.
set -eu
umask 022
mkdir -p "${1:-dist}"
dist=$(cd "${1:-dist}" && pwd)
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

export CGO_ENABLED=0
arch=$(go env GOARCH)
case $arch in
amd64 | arm64) ;; # Go and Debian agree on these names
*) echo "cannot package for $arch: set GOARCH to amd64 or arm64" >&2 && exit 2 ;;
esac
email=$(git config user.email || git log -1 --format=%ae)
# With the commit's time on every file, one commit always gives the same bytes.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
export SOURCE_DATE_EPOCH

GOOS=linux go build -trimpath -ldflags=-s -o "$work/lancekeeper" ./cmd/lancekeeper
# The man page and completions come from a binary that runs on this machine.
native=$work/native
cp "$work/lancekeeper" "$native" # spares a second link if it is the same
GOOS='' GOARCH='' go build -trimpath -ldflags=-s -o "$native" ./cmd/lancekeeper
version=$("$native" version | cut -d ' ' -f 2)

put() { install -D -m 644 "$1" "$2"; }

# generate FILE COMMAND...
generate() {
	target=$1 && shift
	mkdir -p "${target%/*}"
	"$@" >"$target"
}

# The tarball's tree is a prefix such as /usr/local, with etc beside the rest.
name=lancekeeper-$version-linux-$arch
tree=$work/$name
doc=share/doc/lancekeeper
units=$tree/lib/systemd/system
install -D -m 755 "$work/lancekeeper" "$tree/bin/lancekeeper"
put configs/config.yaml "$tree/etc/lancekeeper/config.yaml"
put systemd/service.conf "$tree/etc/lancekeeper/service.conf"
put systemd/sysusers.conf "$tree/lib/sysusers.d/lancekeeper.conf"
for unit in systemd/*.service systemd/*.timer; do
	put "$unit" "$units/${unit##*/}"
done
# One drop-in serves both services, so they cannot come to run as different users.
for service in "$units"/*.service; do
	mkdir "$service.d"
	ln -s /etc/lancekeeper/service.conf "$service.d/10-tables.conf"
done
put LICENSE "$tree/$doc/LICENSE"
put docs/install.md "$tree/$doc/install.md"
put docs/monitoring.md "$tree/$doc/monitoring.md"
put docs/metrics.md "$tree/$doc/metrics.md"
put docs/troubleshooting.md "$tree/$doc/troubleshooting.md"
put docs/status-page.png "$tree/$doc/status-page.png"
put prometheus/alerts.yaml "$tree/share/lancekeeper/prometheus/alerts.yaml"
put configs/minimal.yaml "$tree/$doc/examples/minimal.yaml"
put configs/full.yaml "$tree/$doc/examples/full.yaml"
generate "$tree/$doc/third-party-notices" env GOOS=linux packaging/notices.sh
generate "$tree/share/man/man1/lancekeeper.1" "$native" manual
gzip -9n "$tree/share/man/man1/lancekeeper.1"
generate "$tree/share/bash-completion/completions/lancekeeper" "$native" completion bash
generate "$tree/share/zsh/site-functions/_lancekeeper" "$native" completion zsh
generate "$tree/share/fish/vendor_completions.d/lancekeeper.fish" "$native" completion fish
tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" \
	-czf "$dist/$name.tar.gz" "$name"

root=$work/deb
mkdir -p "$root/DEBIAN"
mv "$tree/etc" "$root/etc"
mv "$tree" "$root/usr"
mv "$root/usr/share/zsh/site-functions" "$root/usr/share/zsh/vendor-completions"
mv "$root/usr/$doc/LICENSE" "$root/usr/$doc/copyright"
install -m 755 packaging/debian/postinst packaging/debian/prerm packaging/debian/postrm "$root/DEBIAN"
(
	cd "$root"
	find etc -type f -printf '/%p\n' | LC_ALL=C sort >DEBIAN/conffiles
	find usr -type f -print0 | LC_ALL=C sort -z | xargs -0 md5sum >DEBIAN/md5sums
)
cat - packaging/debian/control >"$root/DEBIAN/control" <<END
Package: lancekeeper
Version: $version
Architecture: $arch
Maintainer: lancekeeper maintainers <$email>
Installed-Size: $(du -sk --apparent-size "$root/usr" | cut -f 1)
END
deb=$dist/lancekeeper_${version}_$arch.deb
dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$deb" >/dev/null
printf '%s\n' "$deb" "$dist/$name.tar.gz"
