//go:build !linux

package watcher

// networkFileSystem cannot detect one on this system, so users must set `watch: poll`.
func networkFileSystem(string) string { return "" }
