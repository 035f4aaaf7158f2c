"""Plain data in R's own serialisation format (version 2, native byte order; see "R Internals", section 1.8).

reticulate and rpy2 each convert arrays and missing values in their own way, and some versions get them wrong.
Bytes pass through both untouched, and R reads and writes this format in C.
"""

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

RValue: TypeAlias = Any  # what R sent; only the receiver knows its type
Bytes = bytes | bytearray | memoryview
_Parts = tuple[int, Sequence[object] | np.ndarray, Mapping[str, object]]

_SYMBOL, _PAIR, _TEXT, _LOGICAL, _INTEGER, _DOUBLE, _STRINGS, _LIST = 1, 2, 9, 10, 13, 14, 16, 19
_NULL, _REFERENCE = 254, 255
_IS_OBJECT, _HAS_ATTRIBUTES, _HAS_TAG, _LATIN1, _UTF8 = 1 << 8, 1 << 9, 1 << 10, 1 << 14, 1 << 15
_NA_INTEGER = -(1 << 31)
_NA_DOUBLE = np.uint64(0x7FF80000000007A2).view(np.float64)
_HEADER = b"B\n" + struct.pack("=3i", 2, 0x040000, 0x020300)  # the format, its writer, its oldest reader


@dataclass(frozen=True)
class Attributed:
    """A value to write with R attributes, such as names or a class."""

    value: object
    attributes: Mapping[str, object]


def loads(message: Bytes) -> RValue:
    """Vectors become arrays, factors categoricals, data frames pandas frames and named lists dicts."""
    return _Reader(message).value()


def dumps(value: object) -> bytearray:
    """The reverse of `loads`. Scalars become vectors of length one."""
    return bytearray().join([_HEADER, *_written(value)])


def plain(value: RValue) -> RValue:
    """R has no scalars and types 5 as a double, so options need turning into what Python users would type."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, np.ndarray | pd.api.extensions.ExtensionArray) and value.ndim == 1:
        items = [
            int(item) if isinstance(item, float) and item.is_integer() else item for item in value.tolist()
        ]
        return items[0] if len(items) == 1 else items
    return value


class _Reader:
    def __init__(self, message: Bytes) -> None:
        self.buffer, self.position = memoryview(message).cast("B"), len(_HEADER)
        self.symbols: list[str] = []

    def integer(self) -> int:
        self.position += 4
        return struct.unpack_from("=i", self.buffer, self.position - 4)[0]

    def array(self, dtype: type) -> np.ndarray:
        count = self.integer()
        if count < 0:
            raise ValueError("an R vector with more than 2^31 entries cannot be sent to Python")
        array: np.ndarray = np.frombuffer(self.buffer, dtype, count, self.position)
        self.position += array.nbytes
        return array.copy()  # aligned, and free of the message

    def text(self) -> str | None:
        flags, length = self.integer(), self.integer()
        if length < 0:
            return None
        self.position += length
        encoded = self.buffer[self.position - length : self.position]
        return str(encoded, "latin-1" if flags & _LATIN1 else "utf-8", "backslashreplace")

    def attributes(self) -> dict[str, RValue]:
        found = {}
        while self.integer() & 0xFF == _PAIR:
            flags = self.integer()
            if flags & 0xFF == _SYMBOL:
                self.symbols.append(self.text() or "")
            name = self.symbols[(flags >> 8) - 1 if flags & 0xFF == _REFERENCE else -1]
            found[name] = self.value()
        return found

    def value(self) -> RValue:
        flags = self.integer()
        kind = flags & 0xFF
        if kind == _NULL:
            return None
        if kind == _LIST:
            items = [self.value() for _ in range(self.integer())]
            return _read_list(items, self.attributes() if flags & _HAS_ATTRIBUTES else {})
        if kind == _STRINGS:
            array = np.array([self.text() for _ in range(self.integer())], dtype=object)
        elif kind in (_LOGICAL, _INTEGER, _DOUBLE):
            array = self.array(np.float64 if kind == _DOUBLE else np.int32)
        else:
            raise TypeError("only numbers, text, factors and lists of them can be sent from R to Python")
        return _read_vector(kind, array, self.attributes() if flags & _HAS_ATTRIBUTES else {})


def _read_list(items: list[RValue], attributes: dict[str, RValue]) -> RValue:
    if "names" not in attributes:
        return items
    names = attributes["names"].tolist()
    if "data.frame" in attributes.get("class", ()):
        return pd.DataFrame(dict(enumerate(items))).set_axis(names, axis=1)
    return dict(zip(names, items, strict=True))


def _read_vector(kind: int, array: np.ndarray, attributes: dict[str, RValue]) -> RValue:
    if "levels" in attributes:
        codes = np.maximum(array, 0) - 1
        return pd.Categorical.from_codes(codes, attributes["levels"], "ordered" in attributes["class"])
    if kind == _DOUBLE:
        array[np.isnan(array)] = np.nan  # R's NA can be a signalling NaN, which NumPy would warn about
    elif kind != _STRINGS:
        missing = array == _NA_INTEGER
        array = array != 0 if kind == _LOGICAL else array
        if missing.any() and "dim" in attributes:
            array = np.where(missing, np.nan, array)
        elif missing.any():
            return (pd.arrays.BooleanArray if kind == _LOGICAL else pd.arrays.IntegerArray)(array, missing)
    return array.reshape(attributes["dim"], order="F") if "dim" in attributes else array


def _integers(*values: int) -> bytes:
    return struct.pack(f"={len(values)}i", *values)


def _text(value: object) -> bytes:
    if value is None:
        return _integers(_TEXT, -1)
    encoded = str(value).encode()
    return _integers(_TEXT | _UTF8, len(encoded)) + encoded


def _written(value: object) -> Iterator[Bytes]:
    if value is None:
        yield _integers(_NULL)
        return
    kind, items, attributes = _parts(value)
    flags = kind | _HAS_ATTRIBUTES * bool(attributes) | _IS_OBJECT * ("class" in attributes)
    yield _integers(flags, len(items))
    if kind == _LIST:
        for item in items:
            yield from _written(item)
    elif kind == _STRINGS:
        yield from map(_text, items)
    else:
        yield np.ascontiguousarray(items, np.float64 if kind == _DOUBLE else np.int32).data
    for name, attribute in attributes.items():
        yield _integers(_PAIR | _HAS_TAG, _SYMBOL) + _text(name)
        yield from _written(attribute)
    if attributes:
        yield _integers(_NULL)


def _parts(value: object) -> _Parts:
    """The R type, the entries and the attributes."""
    if isinstance(value, Attributed):
        kind, items, attributes = _parts(value.value)
        return kind, items, {**attributes, **value.attributes}
    if isinstance(value, pd.DataFrame):
        rows = np.array([_NA_INTEGER, -len(value)], dtype=np.int32)  # R's short form of 1:n
        names = strings(value.columns)
        columns = [column for _, column in value.items()]
        return _LIST, columns, {"names": names, "class": "data.frame", "row.names": rows}
    if isinstance(value, pd.Series):
        return _column_parts(value)
    if isinstance(value, Mapping):
        return _LIST, list(value.values()), {"names": strings(value)}
    if isinstance(value, list | tuple):
        return _LIST, value, {}
    array = np.asarray(value)
    attributes = {"dim": np.array(array.shape)} if array.ndim > 1 else {}
    flat = array.ravel(order="F")
    if flat.dtype.kind in "iu" and flat.dtype != np.int32 and not _fits_integer(flat):
        return _DOUBLE, flat, attributes
    kinds = {"b": _LOGICAL, "i": _INTEGER, "u": _INTEGER, "f": _DOUBLE, "O": _STRINGS, "U": _STRINGS}
    if flat.dtype.kind not in kinds:
        raise TypeError(f"values of type {flat.dtype} cannot be sent to R")
    return kinds[flat.dtype.kind], flat, attributes


def _column_parts(column: pd.Series) -> _Parts:
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy(np.int32)
        attributes = {
            "levels": strings(map(spelled, column.cat.categories)),
            "class": strings(["ordered", "factor"] if column.cat.ordered else ["factor"]),
        }
        return _INTEGER, np.where(codes < 0, _NA_INTEGER, codes + 1), attributes
    if column.dtype == object:
        column = column.convert_dtypes()
    kind = column.dtype.kind
    if kind == "M":
        seconds = (pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        return *_column_parts(seconds)[:2], {"class": strings(["POSIXct", "POSIXt"]), "tzone": "UTC"}
    if kind not in "fiub":
        return _STRINGS, column.to_numpy(dtype=object, na_value=None), {}
    values = np.ascontiguousarray(
        column if column.dtype == np.float64 else column.to_numpy(np.float64, na_value=np.nan)
    )
    missing = np.isnan(values)
    if kind == "f" or not _fits_integer(values[~missing]):
        return _DOUBLE, np.where(missing, _NA_DOUBLE, values) if missing.any() else values, {}
    return _LOGICAL if kind == "b" else _INTEGER, np.where(missing, _NA_INTEGER, values), {}


def _fits_integer(values: np.ndarray) -> bool:
    return not len(values) or _NA_INTEGER < int(values.min()) <= int(values.max()) < -_NA_INTEGER


def strings(values: Iterable[object]) -> np.ndarray:
    """A character vector, even when it is empty."""
    return np.array([str(value) for value in values], dtype=object)


def spelled(value: object) -> str:
    """A value as R would spell it in a factor's levels."""
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    return f"{value:.15g}" if isinstance(value, float) else str(value)
