"""The names of the probes, and what a control says of whether a probe met the storage that the run met."""

from collections.abc import Mapping
from typing import Literal

# In the order in which they run: no I/O at all, the storage's limits, a remedy, and the run's own settings again.
NO_IO, LIMITS, REMEDY, CONTROL = "null", "limits", "remedy", "control"
# Before the limits: one save with each of two remedies, and one with none.
SAVE_REMEDIES, SAVE_CONTROL = ("save-remedy-1", "save-remedy-2"), "save-control"
# A control whose requests take less than this share of the run's time, or that gets less than this share of its
# rate, met another storage.
_QUICKER, _SLOWER = 0.6, 0.5

ControlVerdict = Literal["alike", "quicker", "slower"]


def setting_text(change: Mapping[str, object]) -> str:
    return ", ".join(f"`{key}: {value}`" for key, value in change.items())


def control_verdict(run_latency: float, run_rate: float, control_latency: float, control_rate: float) -> ControlVerdict:
    """Latencies are medians. A run that is not flat out has quicker requests than its control, but no higher rate."""
    if control_latency < _QUICKER * run_latency:
        return "quicker"
    return "slower" if control_rate < _SLOWER * run_rate else "alike"
