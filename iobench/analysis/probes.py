"""The names of the probes, and what a control says of whether a probe met the storage that the run met."""

from typing import Literal

# In the order in which they run: no I/O at all, the storage's limits, a remedy, and the run's own settings again.
NO_IO, LIMITS, REMEDY, CONTROL = "null", "limits", "remedy", "control"
# A control whose requests take less than this share of the run's time, or that gets less than this share of its
# rate, met another storage.
_QUICKER, _SLOWER = 0.6, 0.5

Likeness = Literal["alike", "quicker", "slower"]


def likeness(run_latency: float, run_rate: float, control_latency: float, control_rate: float) -> Likeness:
    """Latencies are medians. A run that is not flat out has quicker requests than its control, but no higher rate."""
    if control_latency < _QUICKER * run_latency:
        return "quicker"
    return "slower" if control_rate < _SLOWER * run_rate else "alike"
