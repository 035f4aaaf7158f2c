"""Runs tasks that share one large object: here, or on the dask cluster that joblib is set to use."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import joblib

Output = TypeVar("Output")
Work = Callable[[Any, Any, int], Output]


def run_tasks(
    work: Work[Output], shared: Any, tasks: Sequence[Any], threads: int, spread: bool = False
) -> Iterator[Output]:
    """Yields `work(shared, task, threads)` for each task, in order.

    On one machine the tasks take turns and each uses every thread, unless `spread` gives them one each.
    """
    backend = joblib.parallel.get_active_backend()[0]
    if type(backend).__name__ == "DaskDistributedBackend":
        return _on_cluster(backend.client, work, shared, tasks)
    if not spread:
        return (work(shared, task, threads) for task in tasks)
    parallel = joblib.Parallel(n_jobs=threads, backend="threading", return_as="generator")
    return parallel(joblib.delayed(work)(shared, task, 1) for task in tasks)


def _on_cluster(client: Any, work: Work[Output], shared: Any, tasks: Sequence[Any]) -> Iterator[Output]:
    import cloudpickle

    # As the result of a task, the object reaches each worker once, and unlike scattered data it can be made
    # again when a worker is lost.
    on_workers = client.submit(cloudpickle.loads, cloudpickle.dumps(shared), pure=False)
    parallel = joblib.Parallel(n_jobs=-1, return_as="generator")
    yield from parallel(joblib.delayed(_alone)(work, on_workers, task) for task in tasks)


def _alone(work: Work[Output], shared: Any, task: Any) -> Output:
    """A worker already runs one task on each of its threads."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        return work(shared, task, 1)
