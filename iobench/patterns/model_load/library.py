"""The base of the libraries that load weights. Each says which files it expects, and with which requests it reads."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from iobench.analysis.models.headers import Header
from iobench.analysis.models.tensor_groups import ModelTensor
from iobench.base.section import Rate, Section, TimeOrZero
from iobench.patterns.imitation.reads import Round
from iobench.patterns.model_load.slices import Split
from iobench.patterns.weight_files import WeightsFile


class LoadContext(NamedTuple):
    """Where one GPU loads."""

    is_folder: bool
    # Its place among the GPUs of its node, and their number.
    on_node: int
    gpus_on_node: int
    split: Split


class WeightsLibrary(Section):
    """Its fields are the library's own settings with the library's defaults, and its measured CPU time."""

    # The release whose source and requests the imitation follows.
    release: ClassVar[str]
    maps_files: ClassVar[bool] = False
    # True if it reads a folder with O_DIRECT, where the mount allows that.
    prefers_direct: ClassVar[bool] = False
    reads_safetensors: ClassVar[bool] = True
    # How to have more requests in flight, in the library's own terms.
    against_waiting: ClassVar[str]

    name: str
    start_time: TimeOrZero
    load_rate: Rate

    def own_files(self, tensors: Sequence[ModelTensor]) -> list[Header] | None:
        """Those of one GPU with these tensors. None where a replica's GPUs take their slices from the same files."""
        return None

    @abstractmethod
    def rounds(self, files: Sequence[WeightsFile], place: LoadContext) -> list[Round]: ...

    def assumptions(self, place: LoadContext, is_direct: bool) -> list[str]:
        return []
