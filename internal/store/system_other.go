//go:build !linux

package store

import "os"

func startWriteBack(*os.File, int64, int64) {}

func bootID() string { return "" }

func isOwnDisk(*os.File) bool { return false }

func machineID() string { return "" }

func startMirror(string) {}

func mirroredEnds(string, int) ([]string, int) { return nil, 0 }
