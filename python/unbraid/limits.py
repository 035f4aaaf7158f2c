"""Refuses a job that cannot fit in memory before any of it is done."""

import psutil


def map_row_limit(columns: int) -> int:
    """More rows than this add time and memory, but next to no precision, to a map."""
    return max(5_000, min(100_000, 20_000_000 // columns))


def check_memory(rows: int, columns: int) -> None:
    # Two matrices of row scores, and up to twenty the size of the rows behind the map.
    needed = 8 * (columns * (2 * rows + 20 * min(rows, map_row_limit(columns))) + 16 * rows)
    if needed > (total := psutil.virtual_memory().total):
        raise MemoryError(
            f"explaining {rows:,} rows of {columns:,} columns needs about {needed / 2**30:,.0f} GB, and this machine "
            f"has {total / 2**30:,.0f} GB; explain fewer rows or columns"
        )
