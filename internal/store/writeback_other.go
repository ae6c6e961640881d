//go:build !linux

package store

import "os"

func startWriteBack(*os.File, int64, int64) {}
