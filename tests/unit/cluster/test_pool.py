"""Which of the jobs that run at once gets MPI's own collectives."""

from iobench.cluster.pool import WorkerGroup, quickest_across_tasks
from iobench.engine.layout import Layout, Task


def on(hosts, **keys):
    return WorkerGroup(None, Layout(2, [Task(host, int(host in hosts)) for host in "ab"]), **keys)


def test_it_is_the_job_with_the_shortest_steps_among_those_on_several_tasks():
    jobs = [on("ab"), on("ab", step_time=1), on("a", step_time=0.001), on("ab", step_time=0.01)]
    assert [quickest_across_tasks(some) for some in (jobs, jobs[:3], jobs[:1], jobs[2:3])] == [3, 1, 0, None]
