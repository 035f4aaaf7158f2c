"""From raw cells to numbers or labels. What could be read in two ways is refused, naming the remedy."""

import numbers
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from unbraid.cli.names import listed, tidy

_MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "null", "<na>", "?", "."}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
# Among labels, these can be real answers.
_MISSING_AMONG_NUMBERS = frozenset({"none", "missing", "-", "--", "\u2013", "\u2014"})
_USUAL_GAPS = ("", "NA", "N/A", "NaN")
_TYPED_NUMBERS = ("floating", "integer", "mixed-integer-float")
_BOOLEANS = frozenset({"true", "false"})
_AS_ASCII = str.maketrans("\u2212\uff0d\uff0e\uff0c", "--.,")  # the minus sign, and full-width marks
_PLAIN = r"^[-+0-9.,eE]*$"
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_MARKS = {"point": (".", ","), "comma": (",", ".")}  # for decimals, and for thousands
_NUMBER = {
    style: re.compile(
        rf"[-+]?(((\d+|[1-9]\d{{0,2}}([ '\u2019{group}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
        r"(e[-+]?\d+)?|inf(inity)?)"
    )
    for style, (mark, group) in _MARKS.items()
}


@dataclass(frozen=True)
class CellRules:
    separator: str | None
    decimal: str | None = None
    missing: Collection[str] = ()
    categorical: Collection[str] = ()


@dataclass
class _Column:
    """Labels, or the numbers that the column holds under each decimal mark that can read it."""

    labels: pd.Categorical | None = None
    readings: dict[str, np.ndarray] = field(default_factory=dict)
    example: str = ""  # a cell that holds a decimal mark, and where it is


def read_cells(
    raw: Mapping[str, Any], row_numbers: np.ndarray, rules: CellRules
) -> tuple[dict[str, Any], list[str]]:
    """Each column as floats or a `Categorical`, and notes on how they were read."""
    reader = _Reader(row_numbers, rules)
    columns = {name: reader.column(name, cells) for name, cells in raw.items()}
    style = _decimal_mark({name: column for name, column in columns.items() if column.readings}, rules)
    values: dict[str, Any] = {}
    for name, column in columns.items():
        values[name] = (
            column.labels if column.labels is not None else reader.checked(name, column.readings[style])
        )
    notes = ["numbers were read with a decimal comma."] if style == "comma" else []
    if reader.markers:
        notes.append(
            f"{reader.markers.total():,} cells holding {listed(reader.markers)} were read as missing."
        )
    return values, notes


class _Reader:
    def __init__(self, row_numbers: np.ndarray, rules: CellRules) -> None:
        self.row_numbers, self.rules = row_numbers, rules
        self.stated = {tidy(text).casefold() for text in rules.missing}
        self.stated_numbers = [value for text in self.stated if (value := _number(text, "point")) is not None]
        self.markers: Counter[str] = Counter()

    def column(self, name: str, cells: Any) -> _Column:
        if name not in self.rules.categorical and (plain := self._plain(cells)) is not None:
            return plain
        try:
            codes, distinct = pd.factorize(cells, sort=isinstance(cells, pd.Categorical))
        except TypeError:
            raise ValueError(f"column {name!r} holds lists or records; leave it out with --drop") from None
        counts = np.bincount(codes + 1, minlength=len(distinct) + 1)[1:]
        texts = [_text(cell) for cell in distinct]
        gaps = self.stated | (_MISSING if name not in self.rules.categorical else {""})
        if name not in self.rules.categorical and not isinstance(cells, pd.Categorical):
            unwritten = gaps | _MISSING_AMONG_NUMBERS
            present = np.array([text.casefold() not in unwritten for text in texts], dtype=bool)
            found = {
                style: [_value(cell, text, style) for cell, text in zip(distinct, texts, strict=True)]
                for style in _MARKS
            }
            numeric = np.array(
                [pair != (None, None) for pair in zip(*found.values(), strict=True)], dtype=bool
            )
            numeric &= present
            if numeric.any() and (2 * counts[numeric].sum() >= counts[present].sum() or numeric.sum() > 20):
                self._count_markers(texts, counts, present)
                return self._numbers(name, codes, texts, present, found)
        present = np.array([text.casefold() not in gaps for text in texts], dtype=bool)
        self._count_markers(texts, counts, present)
        return _Column(self._labels(name, codes, texts, present, getattr(cells, "ordered", False)))

    def checked(self, name: str, values: np.ndarray) -> np.ndarray:
        for marker in self.stated_numbers:
            if (marked := values == marker).any():
                self.markers[f"{marker:g}"] += int(marked.sum())
                values = np.where(marked, np.nan, values)
        if (huge := np.abs(values) > np.finfo(np.float32).max).any():
            raise ValueError(
                f"column {name!r} holds {values[huge][0]:g} in row {self.row_numbers[huge.argmax()]}, "
                f"which is too large for the learners; correct it, or give --na={values[huge][0]:g}"
            )
        return values

    def _plain(self, cells: Any) -> _Column | None:
        """Nearly every column holds typed or plainly written numbers, and need not be read cell by cell."""
        if cells.dtype.kind in "fiu":
            values = pd.Series(cells).to_numpy(dtype=np.float64, na_value=np.nan)
            return _Column(readings=dict.fromkeys(_MARKS, values))
        if not isinstance(cells, np.ndarray):
            return None
        if pd.api.types.infer_dtype(cells, skipna=False) == "string":
            return self._plain_text(cells)
        gaps = pd.Series(cells, dtype=object).isin(_USUAL_GAPS).to_numpy()
        values = np.full(len(cells), np.nan)
        if pd.api.types.infer_dtype(cells[~gaps], skipna=False) not in _TYPED_NUMBERS:
            return None
        values[~gaps] = cells[~gaps]
        self.markers.update(filter(None, cells[gaps]))
        return _Column(readings=dict.fromkeys(_MARKS, values))

    def _plain_text(self, cells: np.ndarray) -> _Column | None:
        texts = pa.array(cells, pa.large_string())
        gaps = pc.is_in(texts, pa.array(_USUAL_GAPS)).to_numpy(zero_copy_only=False)
        present, values = texts.filter(pa.array(~gaps)), np.full(len(cells), np.nan)
        if not pc.all(pc.match_substring_regex(present, _PLAIN)).as_py():
            return None
        column = _Column(readings=dict.fromkeys(_MARKS, values))
        if styles := [
            style for style, (mark, _) in _MARKS.items() if pc.any(pc.match_substring(present, mark)).as_py()
        ]:
            telling = (at for at in np.flatnonzero(~gaps) if _shows_decimal_mark(cells[at]))
            if len(styles) > 1 or (at := next(telling, None)) is None:
                return None
            column = _Column(
                readings={styles[0]: values}, example=f"{cells[at]!r} in row {self.row_numbers[at]}"
            )
        try:
            values[~gaps] = pc.replace_substring(present, ",", ".").cast(pa.float64()).to_numpy()
        except ValueError:
            return None
        self.markers.update(filter(None, cells[gaps]))
        return column

    def _count_markers(self, texts: list[str], counts: np.ndarray, present: np.ndarray) -> None:
        for at in np.flatnonzero(~present):
            if texts[at]:
                self.markers[texts[at]] += int(counts[at])

    def _numbers(
        self, name: str, codes: np.ndarray, texts: list[str], present: np.ndarray, found: dict[str, list[Any]]
    ) -> _Column:
        def place(at: int | np.intp) -> str:
            return f"{listed([texts[at]])} in row {self.row_numbers[(codes == at).argmax()]}"

        unread = {
            style: [at for at in np.flatnonzero(present) if values[at] is None]
            for style, values in found.items()
        }
        if all(unread.values()):
            at = min(unread.values(), key=len)[0]
            raise ValueError(
                f"column {name!r} holds numbers, but {place(at)} is not one like the rest; correct or delete "
                "it, read it as missing with --na, or read the column as categories with --categorical"
            )
        readings = {
            style: np.append(np.where(present, np.array(values, dtype=np.float64), np.nan), np.nan)[codes]
            for style, values in found.items()
            if not unread[style]
        }
        differing = [at for at in np.flatnonzero(present) if found["point"][at] != found["comma"][at]]
        telling = [*unread["point"], *unread["comma"], *differing]
        return _Column(readings=readings, example=place(telling[0]) if telling else "")

    def _labels(
        self, name: str, codes: np.ndarray, texts: list[str], present: np.ndarray, ordered: bool
    ) -> pd.Categorical:
        labels = [text if kept else None for text, kept in zip(texts, present, strict=True)]
        levels = list(dict.fromkeys(label for label in labels if label is not None))
        spellings: dict[str, str] = {}
        for level in levels if name not in self.rules.categorical else ():
            if (other := spellings.setdefault(level.casefold(), level)) != level and len(levels) < len(codes):
                raise ValueError(
                    f"column {name!r} holds both {listed([other])} and {listed([level])}; spell them "
                    "alike, or if they differ, name the column in --categorical"
                )
        cells = np.array([*labels, None], dtype=object)[codes]
        return pd.Categorical(cells, categories=levels if ordered else sorted(levels), ordered=ordered)


def _shows_decimal_mark(text: str) -> bool:
    return ("." in text or "," in text) and not _THOUSANDS_OR_DECIMALS.fullmatch(text)


def _is_number(cell: Any) -> bool:
    return isinstance(cell, numbers.Real | Decimal) and not isinstance(cell, bool)


def _text(cell: Any) -> str:
    text = tidy(cell).removesuffix(".0") if _is_number(cell) else tidy(cell)
    return text.lower() if text.lower() in _BOOLEANS else text


def _value(cell: Any, text: str, style: str) -> float | None:
    return float(cell) if _is_number(cell) else _number(text, style)


def _number(text: str, style: str) -> float | None:
    if not _NUMBER[style].fullmatch(text := text.lower().translate(_AS_ASCII)):
        return None
    mark, group = _MARKS[style]
    return float(re.sub(f"[ '\u2019{group}]", "", text).replace(mark, "."))


def _decimal_mark(columns: dict[str, _Column], rules: CellRules) -> str:
    """One mark for the whole table: a column such as 0,5 settles what 1,234 means in another."""
    proofs = {
        style: f"column {name!r} has {column.example}"
        for name, column in reversed(columns.items())
        if len(column.readings) == 1
        for style in column.readings
    }
    if rules.decimal is not None:
        if against := [proof for style, proof in proofs.items() if style != rules.decimal]:
            raise ValueError(f"{against[0]}, which is not a number under --decimal {rules.decimal}")
        return rules.decimal
    if len(proofs) > 1:
        raise ValueError(
            f"the table mixes decimal marks: {proofs['point']}, but {proofs['comma']}; use one mark, "
            "or name a column that does not hold numbers in --categorical"
        )
    if proofs:
        return next(iter(proofs))
    for name, column in columns.items():
        if column.example and ("," in column.example or rules.separator == ";"):
            raise ValueError(
                f"column {name!r} has {column.example}, whose mark may set off decimals or thousands; give "
                "--decimal point or --decimal comma"
            )
    return "point"
