package watcher

import "golang.org/x/sys/unix"

var remoteFileSystems = map[uint32]string{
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

// remoteFileSystem names the folder's file system if it is one on which inotify
// starts without complaint and then stays silent.
func remoteFileSystem(folder string) string {
	var info unix.Statfs_t
	if unix.Statfs(folder, &info) != nil {
		return ""
	}
	return remoteFileSystems[uint32(info.Type)]
}
