"""The geometry of a line chart. `templates/chart.html` draws it as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

UNITS = ((1e9, "bn"), (1e6, "m"), (1e3, "k"))
LEFT = 56
RIGHT = 424
TOP = 10
BOTTOM = 226


@dataclass(frozen=True)
class Series:
    """One line or set of points. `low` and `high` are its interval, if it has one."""

    name: str
    x: Sequence[float]
    y: Sequence[float]
    low: Sequence[float] = ()
    high: Sequence[float] = ()
    style: str = "line"
    """`line`, with a band for its interval; `dots`, with whiskers; or `reference`, dashed."""


@dataclass(frozen=True)
class Chart:
    """Series on shared axes, which it maps to the coordinates of the SVG."""

    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]

    @cached_property
    def x_ticks(self) -> list[float]:
        return _ticks([x for series in self.series for x in series.x])

    @cached_property
    def y_ticks(self) -> list[float]:
        return _ticks([y for series in self.series for y in (*series.y, *series.low, *series.high)])

    def label(self, tick: float) -> str:
        """Short enough for the margin, sign included."""
        size, suffix = next((unit for unit in UNITS if abs(tick) >= unit[0]), (1, ""))
        return f"{tick / size:g}{suffix}"

    def across(self, x: float) -> float:
        return _placed(x, self.x_ticks, LEFT, RIGHT)

    def down(self, y: float) -> float:
        return _placed(y, self.y_ticks, BOTTOM, TOP)

    def points(self, xs: Sequence[float], ys: Sequence[float], backwards: bool = False) -> str:
        pairs = [f"{self.across(x)},{self.down(y)}" for x, y in zip(xs, ys, strict=True)]
        return " ".join(pairs[::-1] if backwards else pairs)


def _placed(value: float, ticks: Sequence[float], first: float, last: float) -> float:
    return round(first + (last - first) * (value - ticks[0]) / (ticks[-1] - ticks[0]), 1)


def _ticks(values: Sequence[float]) -> list[float]:
    """About five round numbers that span the values."""
    low = min(values, default=0)
    high = max(values, default=0)
    if high - low <= 1e-6 * abs(high):
        low = low - 1
        high = high + 1
    power = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(power * m for m in (1, 2, 5, 10) if power * m >= (high - low) / 5.001)
    return [
        i * step for i in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
    ]
