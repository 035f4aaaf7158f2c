"""Runs pieces of torch work side by side."""

from collections.abc import Callable, Sequence

import torch

from unbraid._utils.threads import Output, Piece, on_threads


def on_torch_threads(work: Callable[[Piece], Output], pieces: Sequence[Piece], threads: int) -> list[Output]:
    """Each piece gets one thread, so the result does not depend on how many there are.

    torch's own threads spin at every small operation, which on a busy machine is ten times slower than one.
    """
    before = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        return on_threads(work, pieces, threads, lambda: torch.set_num_threads(1))
    finally:
        torch.set_num_threads(before)
