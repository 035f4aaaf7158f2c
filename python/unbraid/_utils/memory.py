"""The use of memory: how much a job may take, and how it is handed back."""

import numpy as np
import psutil


def map_row_limit(columns: int) -> int:
    """More rows than this add time and memory, but next to no precision, to a map."""
    return max(5_000, min(100_000, 20_000_000 // columns))


def check_memory(rows: int, columns: int) -> None:
    # Two matrices of row scores and two of training scores, and up to twenty the size of the rows behind the map.
    needed = 8 * (columns * (4 * rows + 20 * min(rows, map_row_limit(columns))) + 16 * rows)
    if needed > (total := psutil.virtual_memory().total):
        raise MemoryError(
            f"explaining {rows:,} rows of {columns:,} columns needs about {needed / 2**30:,.0f} GB, and this machine "
            f"has {total / 2**30:,.0f} GB; explain fewer rows or columns"
        )


def keep_freed_memory() -> None:
    """glibc returns a freed block to the system unless it has seen a larger one freed, up to 32 MB.

    Without this every batch would fault its arrays in afresh, which can cost a model as much as its arithmetic.
    """
    np.empty(31 << 20, np.uint8)
