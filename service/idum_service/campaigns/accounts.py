"""How much of each limit a campaign has used. A limit with `per` has an account for each period.

An offer counts in the period in which it was made, whenever it is redeemed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from idum.allocation.limits import Limit, Scopes
from idum.arrays import Flags
from idum_service.campaigns.liability import Liability


class Account(msgspec.Struct, array_like=True):
    used: int = 0
    """Offers made; or money paid and reserved, in millionths."""
    to_pay: float = 0.0
    """Its part of the forecast for coupons that are charged on redemption."""


def packed(within: Flags) -> list[bytes]:
    """From [users, limits] to what each decision stores: a bit for each limit."""
    return list(map(bytes, np.packbits(within, axis=1, bitorder="little")))


def unpacked(stored: Sequence[bytes], limits: int) -> Flags:
    bits = np.frombuffer(b"".join(stored), np.uint8).reshape(len(stored), -(-limits // 8))
    return np.unpackbits(bits, axis=1, count=limits, bitorder="little").view(bool)


@dataclass(frozen=True)
class Accounts:
    """A campaign's limits, with the accounts that its state keeps of them."""

    limits: Sequence[Limit]
    scopes: Scopes
    offers: Sequence[str]
    origin: float
    """When the first period begins."""
    periods: list[dict[int, Account]]
    """For each limit, by the period's number. A limit with no `per` has only period 0."""

    def period(self, limit: Limit, date: float) -> int:
        return int((date - self.origin) // limit.per.total_seconds()) if limit.per else 0

    def period_end(self, limit: Limit, period: int) -> float:
        return self.origin + (period + 1) * limit.per.total_seconds() if limit.per else np.inf

    def at(self, date: float) -> list[Account]:
        """Each limit's account at that time, to be read."""
        return [
            periods.get(self.period(limit, date)) or Account()
            for limit, periods in zip(self.limits, self.periods, strict=True)
        ]

    def rooms(self, date: float, liability: Liability) -> list[int]:
        """What may still be issued under each limit."""
        return [
            max(0, limit.capacity - account.used)
            if limit.budget is None
            else liability.room(limit.capacity, limit.capacity - account.used, account.to_pay)
            for limit, account in zip(self.limits, self.at(date), strict=True)
        ]

    def issue(
        self, within: bytes | None, offer: str, date: float, cost: int, to_pay: float
    ) -> None:
        """Count an offer, which takes `cost` now and is forecast to take `to_pay` later."""
        for limit, periods in self._counting(within, offer):
            period = self.period(limit, date)
            account = periods.get(period) or periods.setdefault(period, Account())
            if limit.budget is None:
                account.used += 1
            else:
                account.used += cost
                account.to_pay += to_pay

    def budgets(
        self, within: bytes | None, offer: str, date: float
    ) -> Iterator[tuple[Limit, Account]]:
        """The limits on money that a decision counts in, and their accounts."""
        for limit, periods in self._counting(within, offer):
            if limit.budget is not None and (account := periods.get(self.period(limit, date))):
                yield limit, account

    def follow_forecast(self, change: float) -> None:
        """Every account's part of the forecast changes by the same factor as the whole."""
        for periods in self.periods:
            for account in periods.values():
                account.to_pay *= change

    def forget(self, until: float, coupons_until: float) -> float:
        """Drop the periods that ended by then. Money is kept track of while coupons are valid.

        Returns the end of the last one that was dropped, or 0.
        """
        latest = 0.0
        for limit, periods in zip(self.limits, self.periods, strict=True):
            last = until if limit.budget is None else min(until, coupons_until)
            for period in [each for each in periods if self.period_end(limit, each) <= last]:
                del periods[period]
                latest = max(latest, self.period_end(limit, period))
        return latest

    def _counting(
        self, within: bytes | None, offer: str
    ) -> Iterator[tuple[Limit, dict[int, Account]]]:
        bits = int.from_bytes(within or b"", "little")
        covered = self.scopes.covers[:, self.offers.index(offer)].tolist()
        for index, limit in enumerate(self.limits):
            if bits >> index & 1 and covered[index]:
                yield limit, self.periods[index]
