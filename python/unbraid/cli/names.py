"""Matches the column names that users type to those in the table."""

import difflib
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from unbraid.results.wording import printable


def tidy(text: object) -> str:
    """Text as a person sees it: one form of each accent, single spaces, no byte-order mark or padding."""
    return unicodedata.normalize("NFC", printable(str(text).replace("\ufeff", "").strip("\0")))


def folded(text: object) -> str:
    return tidy(text).casefold()


def listed(names: Iterable[object], most: int = 8) -> str:
    texts = [repr(name if len(name) <= 60 else name[:57] + "...") for name in map(str, names)]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


class Names:
    def __init__(self, names: Iterable[str], kind: str = "column") -> None:
        self.kind = kind
        self.by_folded: dict[str, list[str]] = defaultdict(list)
        for name in names:
            self.by_folded[folded(name)].append(name)

    def find(self, option: str, typed: str) -> str:
        """An exact match, or else the only one in another letter case."""
        matches = self.by_folded.get(folded(typed), [])
        if len(exact := [name for name in matches if tidy(name) == tidy(typed)] or matches) == 1:
            return exact[0]
        if matches:
            raise ValueError(f"{option} {typed!r} could be any of {listed(matches)}; type it exactly")
        close = difflib.get_close_matches(folded(typed), self.by_folded, 1)
        every = (name for names in self.by_folded.values() for name in names)
        hint = f"did you mean {self.by_folded[close[0]][0]!r}?" if close else f"there are {listed(every, 12)}"
        raise ValueError(f"{option} names {typed!r}, but there is no such {self.kind}; {hint}")

    def find_all(self, option: str, typed: Iterable[str]) -> list[str]:
        """Each entry is one name, which may hold commas, or several separated by commas."""
        parts = (
            part for text in typed for part in ([text] if folded(text) in self.by_folded else text.split(","))
        )
        return list(dict.fromkeys(self.find(option, part) for part in parts if part.strip()))
