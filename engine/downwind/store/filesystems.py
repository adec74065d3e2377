"""Keeps a SQLite store off file systems on which its locks and its write-ahead log do not work."""

from pathlib import Path

from downwind.core.errors import StoreError

# fmt: off
_NETWORKED = frozenset({
    "9p", "afpfs", "afs", "beegfs", "blobfuse", "blobfuse2", "ceph", "ceph-fuse", "cifs", "davfs", "gcsfuse",
    "gfs2", "glusterfs", "gpfs", "juicefs", "lustre", "mountpoint-s3", "nfs", "nfs4", "ocfs2", "rclone",
    "s3fs", "smb3", "smbfs", "sshfs", "webdav",
})
# fmt: on


def refuse_network_file_system(path: Path) -> None:
    import psutil

    # Of two mounts on one folder, the later hides the earlier.
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    kind = next((kinds[place] for place in (path, *path.parents) if place in kinds), "")
    if kind.removeprefix("fuse.") in _NETWORKED:
        raise StoreError(
            f"The store {path} is on a network file system ({kind}), where SQLite can lose data. "
            "Put it on a local disk, or use PostgreSQL."
        )
