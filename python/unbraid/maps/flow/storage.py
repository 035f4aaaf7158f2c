"""A `FlowMap`'s fields in a file."""

from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from unbraid._utils.archive import load_archive, write_archive
from unbraid._utils.arrays import Indices, starts_of
from unbraid._utils.atomic import PathLike
from unbraid._utils.checked import Arrays
from unbraid.maps.flow.bundles import bundled
from unbraid.maps.gaussian import Moments
from unbraid.maps.learned import MEMBERS

_KIND, _VERSION = "flow map", 2
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class _Meta(msgspec.Struct):
    feature_names: tuple[str, ...]
    blocks: tuple[tuple[_Count, ...], ...]
    widths: tuple[_Count, ...]
    notes: tuple[str, ...]
    # The defaults are what format 1 meant.
    marginals: Literal["ranks", "linear"] = "linear"
    missing: Literal["scored", "kept"] = "kept"
    dense_if_narrow: bool = True
    always_slopes: bool = True


def save(fields: dict[str, Any], path: PathLike) -> None:
    meta = {name: fields[name] for name in _Meta.__struct_fields__}
    arrays = {name: np.array([getattr(each, name) for each in fields["moments"]]) for name in Moments._fields}
    arrays |= {name: fields[name] for name in ("fingerprints", "folds")}
    for bundle, network in enumerate(fields["networks"]):
        arrays |= {f"{bundle}.{name}": value for name, value in network.items()}
    write_archive(path, _KIND, _VERSION, meta | {"bundles": len(fields["networks"])}, arrays)


def load(path: PathLike) -> dict[str, Any]:
    return load_archive(path, _KIND, _VERSION, _Meta, _fields)


def _fields(meta: _Meta, arrays: Arrays) -> dict[str, Any]:
    names, blocks, widths = meta.feature_names, meta.blocks, meta.widths
    columns = [column for block in blocks for column in block]
    if not all(blocks) or not len(set(columns) & set(range(len(names)))) == len(columns) == len(widths):
        raise ValueError("'blocks' does not fit the features and their widths")
    if not all(np.isfinite(array).all() for array in arrays.stored.values() if array.dtype.kind == "f"):
        raise ValueError("it holds a number that is not finite")
    sides = np.diff(starts_of(widths)[starts_of([len(block) for block in blocks])])
    sizes = (sides.sum(), sides.sum(), np.square(sides).sum()) if blocks else ()
    moments = [arrays.floats(name, MEMBERS, size) for name, size in zip(Moments._fields, sizes, strict=False)]
    fingerprints = arrays.shaped("fingerprints", "u", (None,))
    if blocks and not len(fingerprints):
        raise ValueError("array 'fingerprints' is empty")
    return msgspec.structs.asdict(meta) | {
        "moments": tuple(Moments(*member) for member in zip(*moments, strict=True)),
        "networks": tuple(_network(arrays, bundle, sides[own]) for bundle, own in enumerate(bundled(sides))),
        "fingerprints": fingerprints,
        "folds": arrays.indices("folds", len(fingerprints), MEMBERS),
    }


def _network(arrays: Arrays, bundle: int, sides: Indices) -> dict[str, np.ndarray]:
    leading, width = (MEMBERS, len(sides)), sides.max()
    hidden = max(1, arrays.shaped(f"{bundle}.time", "f", (*leading, None, 1)).shape[2])
    shapes = {"time": (hidden, 1)}
    for layer, (outputs, inputs) in enumerate([(hidden, width), (hidden, hidden), (width, hidden)]):
        shapes |= {f"weight{layer}": (outputs, inputs), f"bias{layer}": (outputs, 1)}
    return {name: arrays.shaped(f"{bundle}.{name}", "f", leading + shape) for name, shape in shapes.items()}
