package store

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// startWriteBack is only a hint: the final fsync reports any error.
func startWriteBack(f *os.File, offset, length int64) {
	_ = unix.SyncFileRange(int(f.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE)
}

// bootID is the same for all the processes that share this kernel's locks.
var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
})

// isOwnDisk reports whether no other machine can have the file system mounted.
func isOwnDisk(f *os.File) bool {
	const zfsMagic = 0x2fc12fc1
	own := []uint32{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfsMagic}
	var info unix.Statfs_t
	return unix.Fstatfs(int(f.Fd()), &info) == nil && slices.Contains(own, uint32(info.Type))
}

// machineID is the same for all the processes to which a process id means the
// same. The host's name tells apart the clones of a running virtual machine.
var machineID = sync.OnceValue(func() string {
	namespace, err := os.Readlink("/proc/self/ns/pid")
	host, _ := os.Hostname()
	if err != nil || bootID() == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(bootID() + namespace + host))
	return hex.EncodeToString(sum[:12])
})
