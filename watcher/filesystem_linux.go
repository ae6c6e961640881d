package watcher

import "golang.org/x/sys/unix"

var networkFileSystems = map[uint32]string{
	unix.NFS_SUPER_MAGIC:   "NFS",
	unix.SMB_SUPER_MAGIC:   "SMB",
	unix.SMB2_SUPER_MAGIC:  "SMB",
	unix.CIFS_SUPER_MAGIC:  "SMB",
	unix.CEPH_SUPER_MAGIC:  "CephFS",
	unix.V9FS_MAGIC:        "9P",
	unix.FUSE_SUPER_MAGIC:  "FUSE",
	unix.AFS_FS_MAGIC:      "AFS",
	unix.OCFS2_SUPER_MAGIC: "OCFS2",
	0x0bd00bd0:             "Lustre",
	0x47504653:             "GPFS",
	0x01161970:             "GFS2",
	0x19830326:             "BeeGFS",
}

// networkFileSystem returns the name of the folder's file system, if inotify
// accepts watches there but sends no events.
func networkFileSystem(folder string) string {
	var info unix.Statfs_t
	if unix.Statfs(folder, &info) != nil {
		return ""
	}
	return networkFileSystems[uint32(info.Type)]
}
