"""How GPUs are shared out among workers."""

from hypothesis import given
from hypothesis import strategies as st

from iobench.engine.layout import Layout, Task


@given(
    gpus=st.integers(1, 40),
    tasks=st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 9)), min_size=1, max_size=5),
    most_parts=st.integers(1, 4),
)
def test_a_layout_gives_every_part_of_every_gpu_one_worker(gpus, tasks, most_parts):
    layout = Layout(gpus, [Task(*task) for task in tasks], most_parts)
    lanes = [(gpu, worker.part) for worker in layout.workers for gpu in worker.gpus]
    parts = {gpu: worker.parts for worker in layout.workers for gpu in worker.gpus}
    assert lanes == [(gpu, part) for gpu in range(gpus) for part in range(parts[gpu])]
    assert layout.lanes(range(gpus)) == len(lanes) and max(parts.values()) <= most_parts
    assert all(layout.host_of(gpu) == worker.host for worker in layout.workers for gpu in worker.gpus)
    if len(layout.host_gpus) > 1 and 2 * layout.stride <= gpus:
        assert all(layout.host_of(gpu) != layout.host_of((gpu + layout.stride) % gpus) for gpu in range(gpus))
