//go:build !linux

package watcher

// remoteFileSystem cannot tell here; `watch: poll` is the way to say so.
func remoteFileSystem(string) string { return "" }
