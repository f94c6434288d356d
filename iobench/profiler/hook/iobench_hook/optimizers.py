"""Reports one optimizer step for each training step, however many optimizers the job has."""

from __future__ import annotations

from .patching import on_import
from .steps import end_step, is_compiling

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Leader:
    """The optimizer whose steps count. Another takes over by stepping twice before this one steps again."""

    def __init__(self) -> None:
        self._leader: int | None = None
        self._others: set[int] = set()

    def leads(self, optimizer: int) -> bool:
        if self._leader not in (None, optimizer) and optimizer not in self._others:
            self._others.add(optimizer)
            return False
        self._leader = optimizer
        self._others.clear()
        return True


@on_import("torch.optim.optimizer")
def _patch(module: Any) -> None:
    leader = _Leader()

    def stepped(optimizer: Any, *_: Any) -> None:
        if not is_compiling() and leader.leads(id(optimizer)):
            end_step("optimizer")

    module.register_optimizer_step_post_hook(stepped)
