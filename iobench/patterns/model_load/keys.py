"""The keys of `model-load`, their checks, and the files and nodes that they describe."""

import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

from pydantic import PrivateAttr, model_validator

from iobench.analysis.job.spec import GPUS_PER_NODE
from iobench.analysis.models.spec import ModelSpec
from iobench.base.errors import InputError
from iobench.base.section import Count, KeyProblem, PositiveShare, Size
from iobench.base.units import GIB, MIB, ceil_div, counted, format_size
from iobench.base.urls import Url, scheme_of
from iobench.engine.io.connection import Connection
from iobench.engine.io.target_spec import TargetSpec
from iobench.engine.shared_bytes import SharedBytes
from iobench.patterns.abilities import FitsHosts, LoadsModelFiles, PrefersDirect, ReadsExistingData
from iobench.patterns.code.keys import LoadingCode
from iobench.patterns.code.pattern import PatternWithCode
from iobench.patterns.datasets.locations import target_like
from iobench.patterns.datasets.objects import PlainObjects
from iobench.patterns.imitation import tensors
from iobench.patterns.imitation.storage_kinds import is_folder, is_imitated, mapped_by_default
from iobench.patterns.model_load.libraries import FOLDER as LIBRARIES
from iobench.patterns.model_load.libraries import AnyLibrary
from iobench.patterns.model_load.library import WeightsLibrary
from iobench.patterns.model_load.weights import CopyForEachNode, Files, OwnFiles, SafetensorsWeights, flat, tensors_of
from iobench.patterns.pattern import GeneratedData, InFlight, ObjectSet, TargetUse
from iobench.patterns.weight_files import ModelFolder, folder_and_file

# Weights ship as files of about this size.
_FILE_SIZE = 4 * GIB
# A model of a trillion parameters has about half of each. A plan lists every request, and must stay quick.
_MOST_TENSORS, _LARGEST_MODEL = 300_000, 4096 * GIB


def _storage_of(url: str) -> object:
    """A bucket, or the file system that a folder is or will be on."""
    if scheme_of(url) != "file":
        return url.split("/")[:3]
    while not os.path.exists(url):
        url = os.path.dirname(url)
    return os.stat(url).st_dev


class ModelLoadKeys(PatternWithCode, ReadsExistingData, LoadsModelFiles, FitsHosts, PrefersDirect):
    model: ModelSpec | None = None
    size: Size | None = None
    weights: Url | None = None
    scale: PositiveShare = 1.0
    library: AnyLibrary | None = None
    code: LoadingCode | None = None
    gpus_per_replica: Count = 1
    request_size: Size = 16 * MIB
    readers: InFlight = 4
    _existing: Files | None = PrivateAttr(None)
    # Known once the run has its hosts.
    _most_on_a_host: int | None = PrivateAttr(None)

    @classmethod
    def keys_for_files_at(cls, url: str, keys: Mapping[str, Any], target: TargetSpec | None) -> dict[str, Any]:
        """The files themselves are read, where they are on the storage that is to be measured."""
        try:
            can_read = not keys.get("library") or LIBRARIES.with_own_keys(keys["library"]).reads_safetensors
        except ValueError:
            return {}
        is_there = target is None or _storage_of(url) == _storage_of(target.url)
        return {"weights": url} if can_read and is_there and not keys.keys() & {"weights", "scale"} else {}

    def functions(self) -> dict[str, str]:
        return {f"code.{key}": name for key, name in self.code.functions.items()} if self.code else {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_weights()
        if self.gpus % self.gpus_per_replica:
            raise KeyProblem("gpus_per_replica", f"{self.gpus} GPUs do not make whole replicas. Change one of the two")
        return self

    def _check_weights(self) -> None:
        if self.weights and not (self.model and self.model.tensors):
            raise KeyProblem("weights", "these are the files of `model`, so give their path there too")
        if self.weights and self.scale != 1:
            raise KeyProblem("scale", "the files at `weights` are read whole. Remove one of the two")
        if bool(self.model) == bool(self.size):
            raise ValueError("give either a model, such as llama3-70b, or a size, such as 16GiB")
        if self.model and (self.library or self.code):
            self._check_can_be_listed(self.model)
        if self.library:
            self._check_library(self.library)

    def _check_can_be_listed(self, model: ModelSpec) -> None:
        if model.tensor_count > _MOST_TENSORS:
            raise KeyProblem("model", f"a loader is given up to {_MOST_TENSORS:,} tensors. Give a size instead")
        if self._size > _LARGEST_MODEL:
            raise KeyProblem("model", f"a loader is given up to {format_size(_LARGEST_MODEL)}. Lower scale")

    def _check_library(self, library: WeightsLibrary) -> None:
        tensors.check_size(self.model, 0 if self.model else self._full_size // self.gpus_per_replica)
        if not is_imitated(self._source):
            raise KeyProblem("library", f"{library.name} is imitated only on S3 and folders. Give one of those")
        if library.maps_files and self._source.scheme == "s3":
            raise KeyProblem("library", f"{library.name} maps a local file. Give a folder, or choose runai-streamer")
        if self.weights and not library.reads_safetensors:
            raise KeyProblem("library", f"{library.name} has a format of its own. Remove `weights`")

    @property
    def _full_size(self) -> int:
        return self.model.weight_bytes if self.model else self.size or 0

    @property
    def _size(self) -> int:
        return max(self.gpus_per_replica, round(self._full_size * self.scale))

    def is_direct_by_default(self) -> bool:
        target = self.target
        if self.code or not (self.library and self.library.prefers_direct):
            return False
        is_plain = is_folder(target) and target.client in (None, "native") and not target.cache
        return is_plain and scheme_of(self.weights or target.url) == "file" and "direct" not in target.model_fields_set

    def with_direct(self, direct: bool) -> Self:
        return self.model_copy(update={"target": self.target.model_copy(update={"direct": direct})})

    @property
    def _source(self) -> TargetSpec:
        """Where the weights are read."""
        target = self.target.model_copy(update={"direct": True}) if self.is_direct_by_default() else self.target
        return target_like(folder_and_file(self.weights)[0], target) if self.weights else target

    @property
    def _gpus_per_node(self) -> int:
        return self.job.gpus_per_node if self.job else GPUS_PER_NODE

    @property
    def _is_shared_on_a_node(self) -> bool:
        """Whether a node fetches a byte once for all its GPUs."""
        return self._source.reads_through_page_cache or self._source.cache is not None

    @property
    def _nodes_on_a_host(self) -> int:
        """Those that would share a cache, unless they were kept apart."""
        on_a_host = self._most_on_a_host or ceil_div(self.gpus, self.hosts or 1)
        return ceil_div(on_a_host, self._gpus_per_node) if self._is_shared_on_a_node else 1

    @property
    def _reads_past_the_cache(self) -> bool:
        """The user's files cannot be copied for each node, so each node then reads them once, with O_DIRECT."""
        return bool(self.weights) and self._nodes_on_a_host > 1 and not self._needs_the_cache

    @property
    def _needs_the_cache(self) -> bool:
        return bool(self.code or self._source.cache or self._with_its_client(self._source).maps_files)

    def _with_its_client(self, target: TargetSpec) -> TargetSpec:
        return mapped_by_default(target) if self.library and self.library.maps_files else target

    def with_gpus_on_a_host(self, most: int) -> Self:
        copy = self.model_copy()
        copy._most_on_a_host = most
        if self.weights and (nodes := copy._nodes_on_a_host) > 1 and self._needs_the_cache:
            raise InputError(
                f"{counted(most, 'GPU')} on one host stand for {nodes} nodes, but its cache would fetch your files "
                f"only once. Use more hosts, lower gpus, or name their config.json as `model` to read generated copies"
            )
        return copy

    def named_targets(self) -> dict[str, TargetUse]:
        source = self._with_its_client(self._source)
        if self._reads_past_the_cache and is_folder(source):
            source = source.model_copy(update={"direct": True})
        if self.weights:
            return {"target": TargetUse(source, "read-only")}
        return {"target": TargetUse(source, "dataset" if self._generated else "work")}

    async def inspect(self, connections: Mapping[str, Connection]) -> Self:
        if not self.weights:
            return self
        folder, found = ModelFolder(connections["target"]), self.model_copy()
        files = await folder.weights(folder_and_file(self.weights)[1])
        if sum(tensor.size for file in files for tensor in file.header.tensors) != self._full_size:
            raise folder.error("", "the safetensors files here are not those of `model`. Give the same path for both")
        found._existing = Files(files)
        return found

    def existing_data(self) -> ObjectSet | None:
        return self._existing

    def shared_bytes(self) -> SharedBytes | None:
        return None

    @cached_property
    def _generated(self) -> PlainObjects | SafetensorsWeights | OwnFiles | None:
        """One copy."""
        if self.weights:
            return None
        if self.library is None:
            return PlainObjects("weights", self._size, _FILE_SIZE, self.seed)
        whole, gpus = tensors_of(self.model, self._size), self.gpus_per_replica
        of_one_gpu = [flat(tensor.name, max(1, round(tensor.size / gpus))) for tensor in whole]
        if own_files := self.library.own_files(of_one_gpu if self.model else tensors_of(None, self._size // gpus)):
            return OwnFiles(own_files, gpus, self.seed)
        return SafetensorsWeights(whole, self.seed)

    def generated_data(self) -> GeneratedData | None:
        return CopyForEachNode(self._generated, self._nodes_on_a_host) if self._generated else None
