"""A progress bar, with the time left, that appears only once a run has proved long."""

import sys
from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")


def tracked(items: Iterable[Item], total: int, label: str, progress: bool | None) -> Iterable[Item]:
    """`progress=None` shows the bar in a terminal or notebook, and True shows it anywhere and at once."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (watched if progress is None else progress):
        return items
    from tqdm import tqdm

    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} elapsed, {remaining} left"
    return tqdm(items, total=total, desc=label, delay=0 if progress else 1.5, leave=False, bar_format=layout)
