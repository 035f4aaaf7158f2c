"""Replaces the output folder's files all together, or leaves them as they were."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

IMPORTANCE, GROUP_IMPORTANCE, REPORT, RESULT = FILES = (
    "importance.csv",
    "group_importance.csv",
    "report.html",
    "result.npz",
)
_FORMULA_STARTS = ("=", "+", "-", "@")


def check_destination(folder: Path, inputs: list[Path]) -> None:
    """Finds what would stop the writing, before minutes go into the analysis."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise ValueError(f"--out needs a folder, but {nearest} is not one")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise ValueError(f"--out needs a folder that can be written to, but {nearest} cannot")
    for path in (folder / name for name in FILES if (folder / name).exists()):
        if not path.is_file():
            raise ValueError(f"{path} is in the way, and is not a file; choose another --out")
        if any(source.exists() and path.samefile(source) for source in inputs):
            raise ValueError(f"the output would replace the input {path}; choose another --out")


def write_table(table: pd.DataFrame, path: Path) -> None:
    """A name that a spreadsheet would run as a formula gets a leading apostrophe."""
    names = [f"'{name}" if name.startswith(_FORMULA_STARTS) else name for name in table.index]
    table.set_axis(pd.Index(names, name=table.index.name)).to_csv(path, lineterminator="\n")


@contextlib.contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """A scratch folder, whose files replace all earlier output once the block ends without an error."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".unbraid-", dir=folder))
    try:
        yield scratch
        _swap(scratch, folder)
        made = []
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        for path in made:
            with contextlib.suppress(OSError):
                path.rmdir()


def _swap(scratch: Path, folder: Path) -> None:
    earlier = Path(tempfile.mkdtemp(prefix=".unbraid-earlier-", dir=folder))
    old = [name for name in FILES if os.path.lexists(folder / name)]
    new = [name for name in FILES if (scratch / name).exists()]
    moves = [(folder / name, earlier / name) for name in old]
    moves += [(scratch / name, folder / name) for name in new]
    started = []
    try:
        for name in set(old) & set(new):  # a private file stays private
            if (folder / name).exists():
                shutil.copymode(folder / name, scratch / name)
        for source, destination in moves:
            started.append((source, destination))
            source.replace(destination)
    except BaseException:  # as when Windows locks a file that is open in Excel
        for source, destination in reversed(started):
            if not os.path.lexists(source):
                destination.replace(source)
        earlier.rmdir()
        raise
    shutil.rmtree(earlier, ignore_errors=True)
