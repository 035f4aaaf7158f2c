"""Runs a list of tasks that share one large object."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

Output = TypeVar("Output")


def run_tasks(
    work: Callable[[Any, Any, int], Output], shared: Any, tasks: Sequence[Any], threads: int
) -> Iterator[Output]:
    """Yields `work(shared, task, threads)` for each task, in order."""
    return (work(shared, task, threads) for task in tasks)
