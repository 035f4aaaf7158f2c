"""Runs pieces of torch work side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Piece = TypeVar("Piece")
Output = TypeVar("Output")


def on_threads(work: Callable[[Piece], Output], pieces: Sequence[Piece], threads: int) -> list[Output]:
    """Each piece gets one thread, so the result does not depend on how many there are.

    torch's own threads spin at every small operation, which on a busy machine is ten times slower than one.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        if min(threads, len(pieces)) == 1:
            return [work(piece) for piece in pieces]
        pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
        try:
            return list(pool.map(work, pieces))
        finally:
            pool.shutdown(cancel_futures=True)  # Ctrl-C waits only for the pieces under way
    finally:
        torch.set_num_threads(before)
