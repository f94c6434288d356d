"""Finds the files that `dataset.url` names."""

import contextlib
import os
from collections import Counter, defaultdict
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial

from iobench.base.errors import InputError, StorageError
from iobench.base.log import LOG_FILE
from iobench.engine.io.connection import Connection
from iobench.engine.io.payload import Blob
from iobench.engine.io.target import Listing
from iobench.engine.runtime import for_each
from iobench.engine.threads import show_progress
from iobench.patterns.datasets import hub_cache, left_out
from iobench.patterns.datasets.links import Statuses
from iobench.patterns.datasets.locations import GLOB, PARTITION, expanded, shared_start
from iobench.patterns.datasets.names import DESCRIPTION
from iobench.patterns.datasets.tables import DELTA_LOG, LOGS
from iobench.results.files.result import SUMMARY_FILE

MOST_FILES = 20_000_000
AT_ONCE = 16


class Search:
    """It follows links, but enters no folder twice and none above itself."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._entered: set[tuple[str, ...]] = set()
        # The arguments of `_walk` for an object store's folders that are still to be listed.
        self._waiting: list[tuple[str, str, list[str]]] = []
        self._found: dict[str, int | None] = {}
        self._passed_over: dict[str, str] = {}
        self.left_out = left_out.LeftOut()
        # How often the URL spells out each file's name.
        self.times_named: Counter[str] = Counter()
        # Folders that may be a table's log, and files that may describe the data.
        self.logs: set[str] = set()
        self.beside: list[str] = []

    async def files(self, paths: list[str], may_be_a_prefix: bool) -> list[Blob]:
        # On a folder all of it runs in one thread, since a hand-over costs as much as listing a hundred files.
        await self._connection.run(self._find(paths, may_be_a_prefix))
        seconds = await self._look_up_all()
        self._passed_over |= {key: left_out.EMPTY for key, size in self._found.items() if not size}
        for key, reason in self._passed_over.items():
            if not self._found.get(key):
                self.left_out.add(reason, key)
        for key in seconds:
            self.left_out.add("a link to another of the files", key)
            del self._found[key]
        return [Blob(key, size) for key in sorted(self._found) if (size := self._found[key])]

    async def _find(self, paths: list[str], may_be_a_prefix: bool) -> None:
        root = await self._real_path(self._connection.spec.url)
        spelt_out: list[str] = []
        for path in paths:
            names = await self._names_in(path, may_be_a_prefix)
            for name in names:
                if GLOB.search(name) or len(paths) == len(names) == 1:
                    await self._walk("", root, name.split("/") if name else [])
                else:
                    spelt_out.append(name)
        await self._add_all(spelt_out, root)
        while self._waiting:
            level, self._waiting = self._waiting, []
            await for_each(level, lambda inner: self._walk(*inner), AT_ONCE)

    async def _look_up_all(self) -> set[str]:
        """Fill in the sizes that the listings lacked. Returns the keys that are second names."""
        statuses = Statuses(self._connection)
        await statuses.look_up(list(self._found), AT_ONCE)
        self._found |= statuses.sizes
        # The target tries again where that may help, and says what is wrong otherwise.
        unknown = [key for key, size in self._found.items() if size is None]
        await for_each(unknown, self._look_up, AT_ONCE)
        await statuses.look_up([key for key in unknown if self._found[key]], AT_ONCE)
        return statuses.second_names(self.times_named)

    async def _names_in(self, path: str, may_be_a_prefix: bool) -> list[str]:
        """A name that exists is taken as it is."""
        names = expanded(path)
        if may_be_a_prefix and path and names == [path] and not GLOB.search(path):
            names = [f"{path}*"]
        return [path] if names == [path] or await self._exists(path) else names

    async def _look_up(self, key: str) -> None:
        self._found[key] = await self._connection.call(lambda: self._connection.target.size(key))

    async def _real_path(self, path: str) -> str:
        spec = self._connection.spec
        if spec.scheme != "file":
            return path
        return await self._connection.runtime.threads.run(lambda: os.path.realpath(path), spec.timeout, spec.label)

    async def _list(self, folder: str, starting_with: str) -> Listing:
        whole = Listing()
        async for page in self._connection.pages(folder, starting_with):
            whole.objects |= page.objects
            whole.folders += page.folders
            whole.links += page.links
            if len(whole.objects) + len(self._found) > MOST_FILES:
                raise InputError(f"the dataset has over {MOST_FILES:,} files. Choose a part of it with a glob")
        return whole

    async def _exists(self, path: str) -> bool:
        """Brackets and braces are part of a name where that very name exists."""
        folder, name = folder_and_name(path)
        listing = await self._list(folder, name)
        return name in listing.objects or name in listing.folders

    async def _add_all(self, paths: list[str], root: str) -> None:
        """Each of these must exist, as a loader would fail on one that does not."""
        by_folder = defaultdict(list)
        for folder, name in map(folder_and_name, paths):
            by_folder[folder].append(name)
        for folder, names in by_folder.items():
            listing = await self._list(folder, "".join(shared_start(names)))
            folders = {*listing.folders, *listing.links}
            for name in names:
                if name in folders:
                    await self._walk(f"{folder}{name}/", await self._real_path(f"{root}/{folder}{name}"), [])
                elif not self._add_named(folder, name, listing):
                    raise InputError(f"dataset.url names {folder}{name}, which does not exist. Correct dataset.url")

    def _add_named(self, folder: str, name: str, listing: Listing) -> bool:
        """Megatron names a `.bin` and its `.idx` by the prefix that they share."""
        if name not in listing.objects and f"{name}.idx" in listing.objects:
            name = f"{name}.bin"
        if name not in listing.objects or name in listing.links:
            return False
        self._found[folder + name] = listing.objects[name]
        self.times_named[folder + name] += 1
        return True

    async def _walk(self, folder: str, real: str, glob: list[str]) -> None:
        """Add the files under `folder` that match the parts of a glob. No parts match everything."""
        if (real, *glob) in self._entered:
            return
        self._entered.add((real, *glob))
        if glob[:1] == ["**"] and glob[1:]:
            await self._walk(folder, real, glob[1:])
        wanted = glob[0] if glob else "*"
        is_a_name = not GLOB.search(wanted) or ("[" in wanted and await self._exists(folder + wanted))
        matches: Callable[[str], bool] = wanted.__eq__ if is_a_name else partial(fnmatchcase, pat=wanted)
        listing = await self._list(folder, GLOB.split(wanted)[0])
        if LOG_FILE in listing.objects and SUMMARY_FILE in listing.objects:
            self._passed_over[folder or "./"] = left_out.OWN
            return
        await self._note_logs(folder, wanted, listing)
        if glob[:1] in ([], ["**"]) and hub_cache.is_one(listing):
            await self._walk_cache(folder, real, glob, listing)
            return
        by_glob = wanted if glob else None
        if len(glob) <= 1 and not is_a_name:
            self._add_matches(folder, listing, by_glob, matches)
        elif len(glob) == 1 and wanted not in listing.folders:
            self._add_named(folder, wanted, listing)
        for name in filter(matches, listing.folders + listing.links):
            if not is_a_name and (reason := left_out.reason_against_folder(name, by_glob)):
                self._passed_over[f"{folder}{name}/"] = reason
                continue
            is_link = name in listing.links
            inner = await self._real_path(f"{real}/{name}") if is_link else f"{real}/{name}"
            leads_up = is_link and f"{real}/".startswith(f"{inner.rstrip('/')}/")
            if is_a_name or not leads_up:
                await self._enter(f"{folder}{name}/", inner, glob if wanted == "**" else glob[1:])

    async def _enter(self, folder: str, real: str, glob: list[str]) -> None:
        """An object store's folders are listed side by side. Where there are links, the order decides a file's name."""
        target = self._connection.target
        if target.is_object_store and not target.blocking:
            self._waiting.append((folder, real, glob))
        else:
            await self._walk(folder, real, glob)

    async def _walk_cache(self, folder: str, real: str, glob: list[str], listing: Listing) -> None:
        revisions = (await self._list(f"{folder}{hub_cache.SNAPSHOTS}/", "")).folders
        current = await hub_cache.current(self._connection, folder, revisions)
        others = [name for name in listing.folders if name != hub_cache.SNAPSHOTS]
        others += [f"{hub_cache.SNAPSHOTS}/{revision}" for revision in revisions if revision != current]
        self._passed_over |= {f"{folder}{name}/": "not the Hugging Face cache's current snapshot" for name in others}
        await self._walk(f"{folder}{hub_cache.SNAPSHOTS}/{current}/", f"{real}/{hub_cache.SNAPSHOTS}/{current}", glob)

    def _add_matches(self, folder: str, listing: Listing, glob: str | None, matches: Callable[[str], bool]) -> None:
        # An object without a name only stands for its folder.
        no_files = {"", *listing.links}
        for name, size in listing.objects.items():
            show_progress()
            if name in no_files:
                continue
            is_matched = glob is None or matches(name)
            reason = left_out.reason_against_file(name, glob) if is_matched else None
            if is_matched and not reason:
                self._found[folder + name] = size
                continue
            if reason:
                self._passed_over[folder + name] = reason
            if DESCRIPTION.search(name):
                self.beside.append(folder + name)

    async def _note_logs(self, folder: str, wanted: str, listing: Listing) -> None:
        is_part_of_the_folder = GLOB.search(wanted[1:]) or PARTITION.match(wanted)
        if GLOB.split(wanted)[0] and is_part_of_the_folder:
            # A key may allow no listing beside the data.
            with contextlib.suppress(StorageError):
                listing = await self._list(folder, DELTA_LOG)
        self.logs |= {folder + name for name in LOGS.intersection(listing.folders)}


def folder_and_name(path: str) -> tuple[str, str]:
    folder, slash, name = path.rpartition("/")
    return folder + slash, name
