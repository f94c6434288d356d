"""Puts the description of a model in the place of its path, so that the pattern needs the files no longer."""

import asyncio
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, get_args

from iobench.analysis.models import families
from iobench.analysis.models.description import MOST_GROUPS, changed, plain_name
from iobench.analysis.models.named import NAMED_MODELS
from iobench.analysis.models.shape import DTYPES
from iobench.analysis.models.spec import ModelSpec
from iobench.analysis.models.tensor_groups import grouped
from iobench.base.errors import InputError, StorageError
from iobench.base.section import Section, nearest, plain_key
from iobench.base.urls import scheme_of, tidy_url
from iobench.config import overrides
from iobench.config.document import KeyPath, YamlDocument
from iobench.config.validation import validate
from iobench.config.writing import Keys
from iobench.engine.io.connection import Connection
from iobench.engine.io.target_registry import AnyTarget, make_target, target_at
from iobench.engine.io.target_spec import TargetSpec
from iobench.engine.runtime import Runtime
from iobench.patterns.abilities import LoadsModelFiles
from iobench.patterns.datasets.locations import target_like
from iobench.patterns.registry import pattern_class
from iobench.patterns.weight_files import CONFIG, ModelFolder, WeightsFile, folder_and_file

# Beside safetensors files, these keys would change nothing.
_DECIDED_BY_HEADERS = ("ffn_size", "vocabulary", "precision", "expert_ffn_size", "shared_ffn_size", "tied_embeddings")
_OF_A_CACHE = ("bf16", "fp16", "fp32")


class _Found(NamedTuple):
    keys: Keys
    has_weights: bool


def _of_weights(folder: ModelFolder, files: list[WeightsFile], config: Keys | None) -> Keys:
    tensors = [tensor for file in files for tensor in file.header.tensors]
    groups = grouped(tensors)
    if len(groups) > MOST_GROUPS:
        raise folder.error("", f"it has over {MOST_GROUPS:,} kinds of tensor. Give its size instead")
    try:
        shape = families.shape_in(config or {})
    except ValueError:
        # The headers say all that a save or a load needs. What needs more asks for it.
        shape = {}
    sizes: Counter[str] = Counter()
    for tensor in tensors:
        sizes[tensor.dtype] += tensor.size
    precision = families.precision_in(config or {}) or max(_OF_A_CACHE, key=lambda name: sizes[DTYPES[name]])
    return shape | {"precision": precision, "tensors": groups}


async def _look(folder: ModelFolder, file: str) -> _Found:
    is_a_config = file.lower().endswith(".json") and not file.endswith(".index.json")
    name = file if is_a_config else CONFIG
    files, config = [] if is_a_config else await folder.weights(file), await folder.mapping(name)
    if files:
        return _Found(_of_weights(folder, files, config), True)
    if config is None:
        missing = "there is no such file" if file else f"there is no {CONFIG} and no safetensors file"
        raise folder.error(file, f"{missing}. Check the path")
    try:
        keys = families.shape_in(config)
    except ValueError as error:
        raise folder.error(name, error) from None
    quantization = families.quantization_in(config)
    return _Found(keys | ({"quantization": quantization} if quantization else {}), False)


async def _read(target: TargetSpec, file: str) -> _Found:
    runtime = Runtime()
    connection = Connection(make_target(target, runtime))
    connection.is_hurried = True
    try:
        await connection.call(connection.target.open)
        return await _look(ModelFolder(connection), file)
    finally:
        await connection.run(connection.target.close())
        runtime.threads.close()


def _is_a_path(text: str) -> bool:
    return "/" in text or text.startswith((".", "~", "$")) or bool(folder_and_file(text)[1])


def _section_in(annotation: Any) -> type[Section] | None:
    kinds = (annotation, *get_args(annotation))
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Section)), None)


def _named_target(document: YamlDocument) -> TargetSpec | None:
    holder, at = overrides.main_target_holder(document)
    written = overrides.get(holder, "target")
    if written is None or (isinstance(written, dict) and overrides.get(written, "url") is None):
        return None
    target: TargetSpec = validate(AnyTarget, written, document, (*at, "target"))
    return target


class _Reader:
    def __init__(self, document: YamlDocument) -> None:
        self._document = document
        # That of the pattern's own `model`, if it has safetensors files.
        self.weights_url: str | None = None

    def _url(self, text: str, at: KeyPath) -> str:
        """A path in a file is looked for beside that file first."""
        document, beside = self._document, os.path.join(self._document.folder, text)
        is_from_the_file = not document.origin(at).startswith("--")
        url = tidy_url(beside if is_from_the_file and os.path.exists(beside) else text)
        if scheme_of(url) == "file" and not os.path.exists(url):
            names = nearest(plain_name(os.path.basename(text)), NAMED_MODELS)
            raise ValueError(f"'{text}' does not exist, and iobench downloads no model. Check the path. {names}")
        return url

    def _target(self, folder: str) -> TargetSpec:
        target = None if scheme_of(folder) == "file" else _named_target(self._document)
        return target_like(folder, target) if target else target_at(folder)

    def _source(self, keys: Keys) -> object:
        """It leaves the keys."""
        name = keys.get("name")
        if "source" in keys:
            return keys.pop("source")
        if not isinstance(name, str) or plain_name(name) in NAMED_MODELS or keys.keys() & {"hidden_size", "tensors"}:
            return None
        is_there = any(os.path.exists(os.path.join(folder, name)) for folder in (self._document.folder, "."))
        return keys.pop("name") if is_there or _is_a_path(name.strip()) else None

    def _described(self, value: object, at: KeyPath) -> object:
        keys = {plain_key(key): item for key, item in value.items()} if isinstance(value, dict) else {"name": value}
        if (source := self._source(keys)) is None:
            return value
        try:
            if not isinstance(source, str | int):
                raise ValueError("give the path or URL of a config.json, or of a folder with safetensors files")
            url = self._url(str(source).strip(), at)
            folder, file = folder_and_file(url)
            # In a thread, since a notebook has an event loop running already.
            with ThreadPoolExecutor(1) as thread:
                found = thread.submit(asyncio.run, _read(self._target(folder), file)).result()
        except (ValueError, InputError, StorageError) as error:
            raise self._document.error(at, str(error)) from None
        if plain_name(keys.get("name")) in NAMED_MODELS:
            del keys["name"]
        for key in keys.keys() & _DECIDED_BY_HEADERS if found.has_weights else ():
            raise self._document.error((*at, key), f"the safetensors files decide this. Remove it, or name a {CONFIG}")
        if found.has_weights and at == ("model",):
            self.weights_url = url
        return changed(found.keys, keys)

    def with_descriptions(self, section: type[Section], keys: Keys, at: KeyPath = ()) -> Keys:
        found = dict(keys)
        for written, value in keys.items():
            field = section.model_fields.get(plain_key(written))
            inner, path = _section_in(field.annotation) if field else None, (*at, plain_key(written))
            if inner and issubclass(inner, ModelSpec):
                found[written] = self._described(value, path)
            elif inner and isinstance(value, dict):
                found[written] = self.with_descriptions(inner, value, path)
        return found


def _with_the_jobs_model(keys: Keys) -> Keys:
    """MFU is that of the model that the pattern saves, unless the job names another."""
    job = overrides.get(keys, "job")
    model = overrides.get(keys, "model") or overrides.get(overrides.get(keys, "checkpoint"), "model")
    if not (model and overrides.get(job, "tokens_per_step")) or overrides.get(job, "model"):
        return keys
    return keys | {overrides.key_in(keys, "job"): job | {"model": model}}


def read_models(document: YamlDocument, is_handed_over: bool) -> None:
    """A pattern that `is_handed_over` runs where the model's files are not."""
    try:
        _, section = pattern_class(str(overrides.get(document.data, "pattern")))
    except InputError:
        # The check of the pattern names that fault.
        return
    reader = _Reader(document)
    document.data = _with_the_jobs_model(reader.with_descriptions(section, document.data))
    if reader.weights_url and issubclass(section, LoadsModelFiles) and not is_handed_over:
        keys = {plain_key(key): value for key, value in document.data.items()}
        document.data |= section.keys_for_files_at(reader.weights_url, keys, _named_target(document))
