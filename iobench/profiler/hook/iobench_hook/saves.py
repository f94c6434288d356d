"""Reports saves as a whole, with their serializing."""

from __future__ import annotations

import functools
import sys

from .notes import harmless
from .patching import on_import
from .steps import as_stretch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FUNCTIONS = {
    "torch.serialization": ("save",),
    "torch.distributed.checkpoint.state_dict_saver": ("save", "save_state_dict", "async_save"),
    "safetensors.torch": ("save", "save_file", "save_model"),
    "safetensors.numpy": ("save", "save_file"),
    "safetensors.flax": ("save", "save_file"),
}
# From `_unless_pickling`, past the wrapper.
_CALLER = 2


def _unless_pickling(*_: Any, **__: Any) -> tuple[()] | None:
    """Pickling a tensor, as for `all_gather_object`, goes through `torch.save` too."""
    return None if sys._getframe(_CALLER).f_globals["__name__"] == "torch.storage" else ()


def _with_its_future(save: Any) -> Any:
    """The wait for a background save is a part of it."""

    @functools.wraps(save)
    def started(*arguments: Any, **options: Any) -> Any:
        answer = save(*arguments, **options)
        with harmless():
            future = getattr(answer, "upload_completion", answer)
            future.result = as_stretch(future.result, "save", lambda *_, **__: ())
        return answer

    return started


@on_import(*_FUNCTIONS)
def _patch(module: Any) -> None:
    for name in _FUNCTIONS[module.__name__]:
        with harmless():
            save = as_stretch(getattr(module, name), "save", _unless_pickling)
            setattr(module, name, _with_its_future(save) if name == "async_save" else save)
