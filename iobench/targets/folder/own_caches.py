"""File systems that keep data in a cache of their own, which iobench can neither empty nor look into."""

from iobench.results.parts import HiddenCache

_THEN = "then set `target.own_cache: false`"
_PAGEPOOL = HiddenCache(name="GPFS's pagepool", remedy="Set `target.direct: true`, which reads past it.")
_BY_FILE_SYSTEM = {
    "gpfs": _PAGEPOOL,
    "zfs": HiddenCache(
        name="ZFS's ARC",
        remedy=f"Use a dataset with `zfs set primarycache=metadata`, {_THEN}. O_DIRECT alone does not make sure.",
    ),
    "fuse.juicefs": HiddenCache(name="JuiceFS's cache", remedy=f"Mount it with `--cache-size 0`, {_THEN}."),
}
_DECLARED = HiddenCache(name="the mount's own cache", remedy=f"Mount it with that cache turned off, {_THEN}.")


def own_cache(file_system: str, is_direct: bool, declared: bool | None) -> HiddenCache | None:
    """The one that may serve reads. `declared` is what the user says."""
    known = _BY_FILE_SYSTEM.get(file_system)
    if declared is False or (known is _PAGEPOOL and is_direct):
        return None
    return known or (_DECLARED if declared else None)
