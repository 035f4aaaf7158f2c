"""Writes a file whole or not at all."""

import contextlib
import errno
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A stream whose bytes replace the file at `path` once the block ends without an error."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "there is no such folder", str(target.parent))
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "a folder has this name", str(target))
    if target.exists() and not target.is_file():
        raise FileExistsError(errno.EEXIST, "this is not an ordinary file", str(target))
    draft = target.with_name(f".unbraid-{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as stream:
            if target.exists():  # a private file stays private
                draft.chmod(target.stat().st_mode & 0o777)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
