"""Bands of numbers, as forms and reports write them: `5+`, `<18`, `18-24`, `65 and over`."""

import math
import re
from dataclasses import dataclass

from idum.errors import IdumError
from idum.tables import values

_EDGE = r"[$€£¥₹]?(\d{1,3}(?:,\d{3})+|\d+(?:\.\d+)?) ?[$€£¥₹]?"
_RANGE = re.compile(rf"{_EDGE} ?(?:[-\u2013]|to) ?{_EDGE}")
_FROM = re.compile(rf"(?:>=|≥) ?{_EDGE}|{_EDGE} ?(?:\+|plus|(?:or|and) (?:more|over|above|up))")
_ABOVE = re.compile(rf"(?:>|over|above|more than) ?{_EDGE}")
_UP_TO = re.compile(rf"(?:<=|≤|up to) ?{_EDGE}|{_EDGE} ?(?:or|and) (?:less|fewer|under|below)")
_BELOW = re.compile(rf"(?:<|under|below|less than) ?{_EDGE}")


@dataclass(frozen=True)
class Band:
    """Both ends are in it."""

    low: float
    high: float

    def __contains__(self, number: float) -> bool:
        return self.low <= number <= self.high

    @property
    def edge(self) -> float | None:
        """The one end of an open band, such as `90+`."""
        return self.high if self.low == -math.inf else self.low if self.high == math.inf else None


def read_band(text: str) -> Band | None:
    plain = values.folded(text)
    if found := _RANGE.fullmatch(plain):
        low, high = _edges(found)
        return Band(low, high) if low < high else None
    if found := _FROM.fullmatch(plain):
        return Band(_edges(found)[0], math.inf)
    if found := _ABOVE.fullmatch(plain):
        return Band(math.nextafter(_edges(found)[0], math.inf), math.inf)
    if found := _UP_TO.fullmatch(plain):
        return Band(-math.inf, _edges(found)[0])
    if found := _BELOW.fullmatch(plain):
        return Band(-math.inf, math.nextafter(_edges(found)[0], -math.inf))
    return None


def capped_number(value: object) -> float:
    """`values.number`, for a feature whose ends are open bands: `90+` is 90."""
    try:
        return values.number(value)
    except IdumError:
        band = read_band(value) if isinstance(value, str) else None
        if band is None or band.edge is None:
            raise
        return values.number(band.edge)


def _edges(found: re.Match[str]) -> list[float]:
    return [float(edge.replace(",", "")) for edge in found.groups() if edge]
