"""The container of everything that unbraid saves: an .npz file of plain arrays and a JSON header."""

import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec
import numpy as np

from unbraid._utils.atomic import PathLike, replacing
from unbraid._utils.checked import Arrays

Meta = TypeVar("Meta")
Loaded = TypeVar("Loaded")
Contents = tuple[int, dict[str, Any], dict[str, np.ndarray]]

_HEADER = "unbraid"


def write_archive(
    path: PathLike, kind: str, version: int, meta: object, arrays: dict[str, np.ndarray]
) -> None:
    """Writes to exactly `path`, whole or not at all. `meta` becomes JSON, and no array holds objects."""
    if _HEADER in arrays:
        raise ValueError(f"the array name {_HEADER!r} is reserved for the header")
    meta = msgspec.to_builtins(meta, enc_hook=_builtin)
    header = json.dumps({"kind": kind, "version": version, "arrays": list(arrays), "meta": meta})
    members = {_HEADER: np.frombuffer(header.encode("ascii"), np.uint8), **arrays}
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, array in members.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def read_archive(path: PathLike, kind: str, newest_version: int) -> Contents:
    """The version, meta and arrays that `write_archive` was given.

    Raises
    ------
    ValueError
        If the file is damaged, holds something other than a `kind`, or has a later version.
    """
    with Path(path).expanduser().open("rb") as stream:
        if not b"PK\x03\x04".startswith(stream.read(4)):
            raise ValueError(f"{path} is not a saved unbraid {kind}: it is not an .npz archive")
        try:
            return _read(stream, kind, newest_version)
        except _Refused as reason:
            raise ValueError(f"{path} {reason}") from None
        # Damaged bytes surface as a dozen kinds of error from zipfile, its codecs, NumPy and json.
        except Exception as error:
            raise ValueError(f"{path} is truncated or damaged ({type(error).__name__}: {error})") from error


def load_archive(
    path: PathLike,
    kind: str,
    newest_version: int,
    schema: type[Meta],
    build: Callable[[Meta, Arrays], Loaded],
) -> Loaded:
    """What `build` makes of the arrays and the meta, as a `schema`. Its ValueError means that they do not fit."""
    _, meta, arrays = read_archive(path, kind, newest_version)
    try:
        return build(msgspec.convert(meta, schema), Arrays(arrays))
    except (ValueError, msgspec.ValidationError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error


def _builtin(value: np.generic | str) -> object:
    """msgspec takes neither NumPy's scalars nor subclasses of str."""
    return str(value) if isinstance(value, str) else value.item()


class _Refused(Exception):
    """The file is sound, but it is not what was asked for."""


def _read(stream: BinaryIO, kind: str, newest_version: int) -> Contents:
    with zipfile.ZipFile(stream) as archive:
        if f"{_HEADER}.npy" not in archive.namelist():
            raise _Refused(f"is not a saved unbraid {kind}: it has no unbraid header")
        header = json.loads(_array(archive, _HEADER).tobytes())
        version, meta = header["version"], header["meta"]
        if header["kind"] != kind:
            raise _Refused(f"holds a saved unbraid {header['kind']}, not a {kind}")
        if type(version) is not int or version < 1 or not isinstance(meta, dict):
            raise ValueError("the header is malformed")
        if version > newest_version:
            raise _Refused(
                f"was saved by a newer unbraid, in format version {version}; this one reads up to version "
                f"{newest_version}, so upgrade it"
            )
        return version, meta, {name: _array(archive, name) for name in header["arrays"]}


def _array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1):  # zipfile tests the checksum only at a member's end
            raise ValueError(f"array {name!r} is longer than its shape")
    return array
