#!/bin/sh
# Prints the licences of everything that is linked into the binary for GOOS and GOARCH.
set -eu
cd "$(dirname "$0")/.."
modules=$(go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/lancekeeper)
printf '%s\n' "$modules" "go $(go env GOROOT)" | LC_ALL=C sort -u | while read -r module dir; do
	for file in "$dir"/LICEN[CS]E* "$dir"/UNLICENSE* "$dir"/COPYING* "$dir"/NOTICE*; do
		if [ -f "$file" ]; then
			printf '\n==== %s: %s\n\n' "$module" "${file##*/}"
			cat "$file"
		fi
	done
done
