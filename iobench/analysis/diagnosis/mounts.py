"""Remedies that follow from how a file system is mounted or striped."""

from iobench.base.units import MIB
from iobench.results.parts import TargetFacts

_WIDER_STRIPES = {
    "Lustre": "lfs setstripe -c -1 FOLDER",
    "BeeGFS": "beegfs-ctl --setpattern --numtargets=N FOLDER",
}
_LARGEST_NFS_REQUEST = MIB


def advice(target: TargetFacts | None, shared_file: bool = False) -> list[str]:
    if target is None:
        return []
    kind, options, notes = target.kind or "", target.mount_options or {}, []
    if kind.startswith("NFS"):
        if int(options.get("nconnect") or 1) == 1 and options.get("proto") != "rdma":
            notes.append("This NFS mount uses one TCP connection: mount it with `nconnect=16`, or over RDMA.")
        if 0 < int(options.get("rsize") or 0) < _LARGEST_NFS_REQUEST:
            notes.append(f"Its rsize is {options['rsize']}: raise rsize and wsize to {_LARGEST_NFS_REQUEST}.")
    if shared_file and target.stripe_count == 1 and kind in _WIDER_STRIPES:
        notes.append(f"The shared file has one stripe, so one server takes all of it: `{_WIDER_STRIPES[kind]}`.")
    if kind.startswith("FUSE"):
        notes.append("All I/O passes through one FUSE daemon on each host: check its CPU, or use a kernel client.")
    return notes
