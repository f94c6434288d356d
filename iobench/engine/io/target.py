"""What a storage client must do. A target moves bytes; iobench times, retries and checks them."""

import math
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from iobench.base.errors import StorageError
from iobench.base.units import KIB, MIB
from iobench.engine.io.blocks import Descriptors, OnOpen, Queue
from iobench.engine.io.buffers import resident_size
from iobench.engine.io.payload import PIECE, Blob, Unmade
from iobench.engine.io.streamed_body import StreamedBody
from iobench.engine.io.target_spec import OptionsSpec, TargetSpec
from iobench.engine.io.versions import Versions
from iobench.engine.runtime import Runtime

# Up to this, keeping all of a read's bytes costs less than picking out those that are checked.
SMALL_READ = 256 * KIB
# Where bytes are dropped, a longer read gets address space for them, and no memory.
LARGEST_KEPT = MIB
# How the name of every folder that iobench makes in a target begins.
OWN_NAMES = "iobench-"
OWN_FOLDER = re.compile(rf"{OWN_NAMES}(run|cache|dataset)-[0-9a-zT]+-[0-9a-f]{{12}}")


def unused_key() -> str:
    """Nobody has it, so a delete of its version shows the right to do that, and harms nothing."""
    return f"{OWN_NAMES}run-0-{secrets.token_hex(6)}/preflight-version"


@dataclass(slots=True)
class Read:
    """One ranged read. The target puts the bytes in `into` and adds their number to `received`.

    After a failed attempt, `offset`, `length` and `into` describe only what is still missing.
    """

    key: str
    blob: Blob
    offset: int
    length: int
    buffer: memoryview
    # Open files and the like, kept for the reader that sent this request.
    session: Any = None
    # If set, only the 8 bytes at each of these offsets in the object will be looked at. A target must
    # still receive the rest, but need not keep it.
    spots: tuple[int, ...] | None = None
    received: int = 0
    # Where in `buffer` the range begins. O_DIRECT moves it, to keep its own transfer aligned.
    start: int = 0
    # The rest are optional, and only add detail to the result.
    first_byte: float = math.nan
    opened: float = math.nan
    # The seconds that it took to open new connections.
    connect_time: float = 0.0
    origin_bytes: int = 0
    cache_hit: bool | None = None
    # False asks a target to name no range while the whole object is missing.
    ranged: bool = True
    # Set only for a target that `streams`.
    streamed_body: StreamedBody | None = None
    # True lets a target move `start` on by up to a page, for which the buffer has room.
    may_move: bool = False
    # Set only for a target with `descriptors`: what a first attempt on them met. The target raises it as its own.
    failed_with: OSError | StorageError | None = None
    # When its first attempt began, if that is timed.
    began: float = math.nan
    # Set only for a target that `chains_reads`, which may call it once a small read is whole. True says that the read
    # is booked, and that this object now describes the next. That saves waking the reader's task for each.
    then: "Callable[[Read], bool] | None" = None
    # The rest is set only for a target that `maps_files`. True asks it for a plain read.
    is_unmapped: bool = False
    # True asks it to tell the kernel that the file is read in order, which doubles the read-ahead.
    is_sequential: bool = False
    # With these, the bytes are rows of the first length, which lie the second apart.
    row: int = 0
    stride: int = 0

    @property
    def end(self) -> int:
        """The offset after its last byte."""
        return self.offset + ((self.length // self.row - 1) * self.stride + self.row if self.row else self.length)

    @property
    def into(self) -> memoryview:
        return self.buffer[self.start : self.start + self.length]

    @property
    def range_header(self) -> str | None:
        if not self.ranged and self.length == self.blob.size:
            return None
        return f"bytes={self.offset}-{self.offset + self.length - 1}"

    def deliver(self, data: bytes) -> None:
        """For clients that hand back bytes instead of filling a buffer."""
        self.into[self.received : self.received + len(data)] = data
        self.received += len(data)

    def expect_whole(self, target_label: str) -> None:
        if self.received != self.length:
            # Where nothing came, it may end anywhere before.
            end = f"at byte {self.offset + self.received:,}, short of" if self.received else "before byte"
            raise StorageError(
                f"{target_label}/{self.key} ends {end} {self.end:,}: the storage lost data, or the object was changed"
            )


class Upload(NamedTuple):
    """An object that is being written in parts, perhaps by several processes."""

    key: str
    size: int
    part_size: int
    token: str
    # Tells apart the GPUs of one process that write the same object. Each flushes its own parts.
    writer: int = 0
    # False leaves out the wait for durability, where that can be done.
    is_durable: bool = True


class Retention(NamedTuple):
    """Why the bytes of deleted objects stay in a store, where they are billed. Each text is a whole sentence."""

    cause: str
    remedy: str
    # False where the login may not look it up.
    is_certain: bool = True


@dataclass
class Listing:
    """One page of a folder's own entries. `more` asks for the next page."""

    # Sizes by name. None where the listing does not give them for free.
    objects: dict[str, int | None] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    # Those of the objects that are links to a folder. Reading may follow them; deleting never does.
    links: list[str] = field(default_factory=list)
    more: Any = None


class Target(ABC):
    """A storage client. Keys are relative to `spec.url`, with `/` between their parts.

    Each method makes one attempt. It raises TransientError where another might work, NotFoundError for
    a missing object, and StorageError otherwise. The constructor must not touch the storage.
    """

    client: ClassVar[str] = "native"
    # The class of `spec`, which holds this target's own keys.
    spec_class: ClassVar[type[TargetSpec]] = OptionsSpec
    # True if the methods block instead of awaiting. They then run, and are timed, in threads.
    blocking: bool = False
    # False if reads return no real data, so that there is nothing to prepare, verify or clean.
    stores_bytes: bool = True
    # True if other processes cannot see what one process wrote.
    process_local: bool = False
    # "none": only `put`. "in-order": parts, one after another. "parallel": parts from any process.
    parts: str = "none"
    # The memory that its libraries take in each process.
    client_bytes: int = 0
    default_part_size: int = 16 * MIB
    # True if clients reach it over TCP themselves. It has no folders to make, and answers once a write is durable.
    is_object_store: bool = False
    # True if an unfinished upload outlives its process and is not listed among the objects.
    hides_uploads: bool = False
    # True if this host's page cache can serve reads; `in_memory` if RAM is all there is.
    page_cached: bool = False
    in_memory: bool = False
    # True if a read may begin further on in its buffer, as under O_DIRECT.
    aligns_reads: bool = False
    # True if it heeds `Read.streamed_body`, and if it keeps no more of a read than `Read.spots`.
    streams: bool = False
    drops_unchecked_bytes: bool = False
    # True if it heeds `Read.then`.
    chains_reads: bool = False
    # True if it has `put_unmade`.
    makes_bytes: bool = False
    # True if its reads are the page faults of a mapping.
    maps_files: bool = False
    # True if it has `make_file`, `write_at` and `flush_file`.
    writes_in_place: bool = False
    # Whether a new file gets its name by a rename. None where objects are no files.
    renames: bool | None = None
    # True if a write that was not flushed may be lost.
    needs_flushing: bool = False

    def __init__(self, spec: TargetSpec, runtime: Runtime) -> None:
        self.spec = spec
        self.runtime = runtime

    @abstractmethod
    async def read(self, read: Read) -> None:
        """Fetch a range. Fewer bytes than asked for mean that the object ended."""

    @abstractmethod
    async def put(self, key: str, data: memoryview) -> None:
        """Store a whole object durably."""

    @abstractmethod
    async def size(self, key: str) -> int | None:
        """The object's size, or None if there is none."""

    @abstractmethod
    async def list(self, folder: str, starting_with: str = "", more: Any = None) -> Listing:
        """Names directly inside `folder`, which is empty or ends in `/`."""

    @abstractmethod
    async def delete(self, keys: Sequence[str]) -> None:
        """Remove up to 1,000 objects. A missing one is no error."""

    async def open(self) -> None:  # noqa: B027
        """Get ready for requests, in the process that will send them."""

    async def endpoint_from_environment(self) -> str | None:
        """Where it would send its requests, if its keys leave that to the shell. It needs no `open`."""
        return None

    async def reach(self) -> None:  # noqa: B027
        """Send one harmless request, so that a wrong address or login shows before anything is written."""

    async def warm_up(self) -> None:  # noqa: B027
        """After `open` in a worker: do now what the first timed request would otherwise wait for."""

    async def retention(self) -> Retention | None:
        """After `reach`, with nothing written: why what iobench deletes here would stay. None if it would go."""
        return None

    async def versions(self) -> Versions | None:
        """Where what is replaced or deleted stays as a version, which must be removed by its id."""
        return None

    async def try_unequal_parts(self, key: str) -> int:
        """Where `spec.needs_equal_parts` is None: find that out, for `learnt`. Returns the size of the object."""
        raise NotImplementedError

    async def close(self) -> None:  # noqa: B027
        """Let go of connections."""

    async def describe(self) -> dict[str, Any]:
        """Facts for the result. `free_bytes`, if present, is checked before a run."""
        return {}

    def learnt(self) -> dict[str, Any]:
        """After a write: the keys that workers must be given, for what it has found out about the storage."""
        return {}

    def drops_bytes(self, verify: str) -> bool:
        """Whether a read needs memory only for the few bytes that are checked."""
        return self.drops_unchecked_bytes and verify != "full" and not self.spec.cache

    def memory_of_read(self, length: int, verify: str) -> int:
        return 0 if self.drops_bytes(verify) and length > LARGEST_KEPT else resident_size(length)

    def memory_of_write(self, length: int) -> int:
        """Of one request whose bytes iobench makes."""
        return min(length, PIECE) if self.makes_bytes and not self.spec.cache else length

    def part_size(self, object_size: int, wanted: int | None = None) -> int:
        if self.parts == "none":
            return max(1, object_size)
        return wanted or self.spec.part_size or self.default_part_size

    async def begin_upload(self, key: str, size: int) -> str:
        """Start an object, and return the token for its parts."""
        raise NotImplementedError

    async def put_part(self, upload: Upload, index: int, data: memoryview) -> str:
        """Store the part at `index * upload.part_size`, and return its receipt."""
        raise NotImplementedError

    async def put_unmade(self, key: str, body: Unmade, part: tuple[Upload, int] | None = None) -> str:
        """As `put`, or with `part` as `put_part`. Each attempt makes the bytes anew."""
        raise NotImplementedError

    async def flush_upload(self, upload: Upload) -> None:  # noqa: B027
        """Make durable the parts that this process wrote."""

    async def finish_upload(self, upload: Upload, receipts: Sequence[str]) -> None:
        """Make the object visible under its key."""
        raise NotImplementedError

    async def abort_uploads(self, key: str) -> None:  # noqa: B027
        """Drop every unfinished upload of exactly this key, or of all under one that ends in `/`."""

    async def make_folder(self, name: str) -> int:
        """Make a new folder in the target. Returns how many missing levels above it were made too."""
        return 0

    async def remove_folder(self, folder: str, levels_above: int = 0) -> None:  # noqa: B027
        """Remove a folder that holds no objects, then up to `levels_above` empty ones above it."""

    def start_session(self, random_access: bool) -> Any:
        """State for one reader's requests, handed back as `Read.session`. It must not block."""
        return None

    async def end_session(self, session: Any) -> None:  # noqa: B027
        """Release what a session holds."""

    def descriptors(self, session: Any, folder: str, on_open: OnOpen) -> Descriptors | None:
        """A fast path for blocking targets: the session's files, by their keys inside `folder`."""
        return None

    def queue_depth(self, wanted: int) -> int | None:
        """How many of a GPU's requests one thread keeps in flight. None where each needs a stream of its own."""
        return None

    def open_queue(self, buffers: Sequence[memoryview]) -> Queue | None:
        """For requests on `descriptors`, with a slot for each buffer."""
        return None

    async def put_unflushed(self, key: str, data: memoryview) -> None:
        """Like `put`, without the wait for durability where that can be left out."""
        await self.put(key, data)

    async def make_file(self, key: str, reserved: int) -> None:
        """Make an empty object to write in place, unless it exists, and reserve so many bytes for it."""
        raise NotImplementedError

    async def write_at(self, key: str, offset: int, data: memoryview) -> None:
        """Change a part of an object in place."""
        raise NotImplementedError

    async def flush_file(self, session: Any, key: str, blob: Blob) -> None:
        """Make durable what was written in place."""
        raise NotImplementedError

    async def flush_closed(self, key: str, size: int) -> None:  # noqa: B027
        """Make a file durable that was written without that. Only a target with paths need do it."""

    def variables(self, rank: int) -> dict[str, str]:
        """Once it is open: what another client needs in its environment, to reach the same storage."""
        return {}

    def ports(self) -> set[int]:
        """Once it is open: the TCP ports of an object store's servers."""
        return set()

    def local_path(self, key: str) -> str | None:
        """Where system calls find the object, if they do."""
        return None

    async def page_cache(self, key: str, blob: Blob, evict: bool) -> int | None:
        """Bytes of the object in this host's page cache, after evicting it if asked. None if unknown."""
        return None

    def take_counts(self) -> dict[str, float]:
        """Sums of its own for the measurement, since it was last asked."""
        return {}

    async def prestage(self, key: str, blob: Blob) -> None:  # noqa: B027
        """Bring the object into the cache that is in front of the storage."""
