"""One user's orders: how a new export's are merged with them, and what they add up to.

An order has no id, so it is known by its time and its amount. Two that are alike in one export are
two orders. One that is like an order of an earlier export is that order again.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Literal

import msgspec

from idum.bundle.manifest import OutcomeKind
from idum.tables.times import DAY

DECIMALS = 6
"""Sums are rounded, so that a full refund leaves exactly 0."""
Fate = Literal["used", "repeated", "corrected"]


class Order(msgspec.Struct, array_like=True, gc=False):
    """The first three fields are those of `read_times`. A refund has a negative amount."""

    clock: int
    ahead: int
    span: int
    amount: float
    cost: int | None
    """The discount, in millionths, if the export had any."""
    counted: bool = False
    """It has been inside the window, so its discount stays paid if the window is shortened."""

    @property
    def start(self) -> int:
        return self.clock - self.ahead

    def is_inside(self, decided: float, window: float) -> bool:
        """Whether it may have come in the window. A date alone may, on the first and last day."""
        return decided - self.span < self.clock - self.ahead < decided + window


pack = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Order]).decode


def unpack(stored: bytes | None) -> list[Order]:
    return _decode(stored) if stored else []


def merge(history: list[Order], sent: Sequence[Order], overlaps: bool) -> list[Fate]:
    """Add one export's orders to the history, and say what became of each.

    Another amount at the time of a stored order corrects it. A user may well order twice on one
    date, so that holds for dates alone only if the export `overlaps` the earlier ones.
    """
    fates: list[Fate] = ["used"] * len(sent)
    if not history:
        history += sent
        return fates
    stored, new = dict(enumerate(history)), dict(enumerate(sent))
    for fate, key, span in _rules(history, sent, overlaps):
        if not (stored and new):
            break
        waiting = defaultdict[Hashable, list[int]](list)
        for place, order in stored.items():
            waiting[key(order)].append(place)
        for index, order in list(new.items()):
            alike = waiting.get(key(order), [])
            for place in reversed(alike):
                if span is None or span == max(order.span, stored[place].span):
                    alike.remove(place)
                    _update(stored.pop(place), new.pop(index))
                    fates[index] = fate
                    break
    history += new.values()
    return fates


def _rules(
    history: Sequence[Order], sent: Sequence[Order], overlaps: bool
) -> Iterator[tuple[Fate, Callable[[Order], Hashable], int | None]]:
    """Surest first: what two orders must share to be one, and the span of the vaguer of them."""
    yield "repeated", lambda order: (order.start, order.span, order.amount), None
    spans = sorted({order.span for order in (*history, *sent)})
    # The same reading of the clock: in another zone, or cut to the minute or to the day.
    for span in spans:
        yield "repeated", lambda order, s=span: (order.clock // s, order.amount), span  # type: ignore[misc]
    for span in spans:
        if overlaps or span < DAY:
            yield "corrected", lambda order: (order.start, order.span, order.amount < 0), span


def _update(stored: Order, sent: Order) -> None:
    if sent.span <= stored.span:
        stored.counted &= sent.start == stored.start
        stored.clock, stored.ahead, stored.span = sent.clock, sent.ahead, sent.span
    stored.amount = sent.amount
    stored.cost = stored.cost if sent.cost is None else sent.cost


def outcome_of(orders: Sequence[Order], kind: OutcomeKind | None) -> float:
    """The sum of the amounts or, for yes or no, whether any purchase was kept."""
    if kind == "amount" or (kind is None and any(o.amount not in (0, 1) for o in orders)):
        return round(math.fsum(order.amount for order in orders), DECIMALS) + 0.0
    kept = 0.0
    # A refund that comes before any purchase is of an older order, and takes nothing from these.
    for order in sorted(orders, key=lambda order: (order.start, order.amount < 0)):
        kept = max(0.0, kept + order.amount)
    return float(round(kept, DECIMALS) > 0)


def cost_of(orders: Sequence[Order]) -> int | None:
    """The discounts together. None if the orders do not tell."""
    known = [order.cost for order in orders if order.cost is not None]
    total = max(0, sum(known))
    return total if total or len(known) == len(orders) else None
