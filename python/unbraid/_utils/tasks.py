"""Runs tasks that share one large object: here, on worker processes, or on joblib's dask cluster."""

import contextlib
import os
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from typing import Any, TypeVar

import joblib

from unbraid._utils.threads import single_threaded

Output = TypeVar("Output")
Work = Callable[[Any, Any, int], Output]

# In seconds: starting joblib's workers, sending them a task, and how long they can be relied on to wait for more.
_START_UP, _DISPATCH, _IDLE = 3.0, 0.01, 240.0
_FIRST_PROCESS = os.getpid()
_recent_work, _last_job = 0.0, 0.0


def run_tasks(work: Work[Output], shared: Any, tasks: Sequence[Any], threads: int) -> Iterator[Output]:
    """Yields `work(shared, task, threads)` in order. On one machine the tasks take turns with every thread."""
    if (client := _cluster()) is not None:
        return _on_cluster(client, work, shared, tasks)
    return (work(shared, task, threads) for task in tasks)


def spread_tasks(
    work: Work[Output], shared: Any, tasks: Sequence[Any], workers: int, seconds_each: float
) -> Iterator[Output]:
    """Yields `work(shared, task, 1)` in order, from worker processes where they pay: most fits hold the GIL."""
    if (client := _cluster()) is not None:
        yield from _on_cluster(client, work, shared, tasks)
        return
    done = 0
    # A forked child would wait for ever on its parent's workers.
    if workers > 1 and os.getpid() == _FIRST_PROCESS and _workers_pay(seconds_each, len(tasks)):
        from sklearn.utils.parallel import Parallel, delayed  # they pass on its settings

        # What cannot be sent to a worker, or kills one, is run here.
        with contextlib.suppress(pickle.PicklingError, BrokenExecutor):
            parallel = Parallel(n_jobs=workers, return_as="generator")
            for output in parallel(delayed(_alone)(work, shared, task) for task in tasks):
                done += 1
                yield output
    yield from (_alone(work, shared, task) for task in tasks[done:])


def _workers_pay(seconds_each: float, tasks: int) -> bool:
    """joblib keeps its workers, so many short jobs are worth their start-up as much as one long job is."""
    global _recent_work, _last_job
    if seconds_each < _DISPATCH:
        return False
    now = time.monotonic()
    _recent_work, _last_job = seconds_each * tasks + _recent_work * (now - _last_job < _IDLE), now
    return _recent_work > _START_UP


def _cluster() -> Any:
    backend = joblib.parallel.get_active_backend()[0]
    return backend.client if type(backend).__name__ == "DaskDistributedBackend" else None


def _on_cluster(client: Any, work: Work[Output], shared: Any, tasks: Sequence[Any]) -> Iterator[Output]:
    import cloudpickle

    # As the result of a task, the object reaches each worker once, and unlike scattered data it can be made
    # again when a worker is lost.
    on_workers = client.submit(cloudpickle.loads, cloudpickle.dumps(shared), pure=False)
    parallel = joblib.Parallel(n_jobs=-1, return_as="generator")
    yield from parallel(joblib.delayed(_alone)(work, on_workers, task) for task in tasks)


def _alone(work: Work[Output], shared: Any, task: Any) -> Output:
    with single_threaded():
        return work(shared, task, 1)
