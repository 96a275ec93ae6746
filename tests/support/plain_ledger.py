"""What a campaign's ledger should say, worked out from a list of its decisions each time.

It shares no code with the product, and keeps no running total. Money is in decimals.
"""

from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal

DAY = 86_400
BARRED = ("ineligible", "cooldown")
TURNED_AWAY = ("price", "budget", "limit")


@dataclass
class Entry:
    """One user's decision, and what came of it."""

    fields: dict
    offer: str | None
    reason: str
    date: float
    meant: bool
    """They got an offer, or would have but for a hold-out."""
    released: bool = False
    outcome: int = 0
    told: Decimal | None = None
    granted: Decimal | None = None
    """0 once it is cancelled."""
    order: str | None = None
    erased_under: list | None = None
    """For a deleted user: the limits' conditions that are still known to fail or hold."""

    @property
    def discount(self):
        return max((cost for cost in (self.told, self.granted) if cost is not None), default=None)

    def is_within(self, limit):
        where = limit.get("where", {})
        unknown = self.erased_under is not None and where not in self.erased_under
        return limit.get("offer", self.offer) == self.offer and (
            unknown or meets(self.fields, where)
        )


def meets(fields, conditions):
    return all(fields[name] in values for name, values in conditions.items())


def capacity(limit):
    return limit.get("budget", limit.get("count"))


@dataclass
class PlainLedger:
    terms: dict
    entries: dict[str, Entry] = field(default_factory=dict)
    orders: dict[str, tuple] = field(default_factory=dict)
    """The last user, basket and discount that each order was granted for."""
    excluded: set[str] = field(default_factory=set)
    surcharges: dict[str, Decimal] = field(default_factory=dict)
    refused: int = 0

    @property
    def offered(self):
        return [entry for entry in self.entries.values() if entry.offer]

    def kind(self, entry):
        return self.terms["offers"][entry.offer]["charged"]

    def face(self, entry):
        offer = self.terms["offers"][entry.offer]
        return Decimal(offer.get("cost") or offer["max_discount"])

    def paid(self, entry):
        if self.kind(entry) == "on_issue":
            return self.face(entry)
        if entry.discount is None and entry.outcome and self.kind(entry) == "on_conversion":
            return self.face(entry)
        return entry.discount or 0

    def charged(self, entry):
        is_held = self.kind(entry) == "on_conversion" and not entry.released
        return max(self.paid(entry), self.face(entry) * is_held)

    @property
    def spent(self):
        return sum(map(self.charged, self.offered)) + sum(self.surcharges.values())

    def used(self, limit):
        """By period."""
        used = Counter()
        for entry in self.offered:
            if entry.is_within(limit):
                used[period(limit, entry.date)] += self.charged(entry) if "budget" in limit else 1
        return used

    def excess(self):
        """By how much the budget, and each period of each limit, is passed."""
        over = Counter(budget=self.spent - self.terms["budget"])
        for index, limit in enumerate(self.terms["limits"]):
            over.update({(index, at): n - capacity(limit) for at, n in self.used(limit).items()})
        return +over

    def has_lapsed(self, entry, now):
        return now >= entry.date + self.terms["outcome_window"]

    def learn(self, entry, now, **news):
        """News of a decision. Only news that comes after its window frees a reservation."""
        before = entry.discount or 0
        vars(entry).update(news)
        entry.released = self.has_lapsed(entry, now)
        if entry.offer and self.kind(entry) == "on_issue" and (entry.discount or 0) != before:
            same = [other for other in self.offered if other.offer == entry.offer]
            beyond = sum((other.discount or 0) - self.face(other) for other in same)
            self.surcharges[entry.offer] = max(0, beyond)

    def redeem(self, id, order, basket, now):
        """The discount, or the reason why there is none, or `conflict`."""
        if order in self.orders:
            user, earlier_basket, discount = self.orders[order]
            stands = self.entries[user].order == order
            if (user, earlier_basket) == (id, basket):
                return discount if stands else "cancelled"
            if stands:
                return "conflict"
        entry = self.entries.get(id)
        if not (entry and entry.offer) or id in self.excluded:
            return "no_offer"
        offer = self.terms["offers"][entry.offer]
        if entry.order:
            return "used"
        if self.has_lapsed(entry, now):
            return "expired"
        if basket == 0 or basket < offer.get("min_basket", 0):
            return "basket_too_small"
        discount = min(self.face(entry), basket * offer.get("percent", 100) / 100)
        if self.kind(entry) == "on_redemption" and (full := self._full(entry, discount)):
            self.refused += 1
            return full
        self.learn(entry, now, granted=discount, order=order)
        self.orders[order] = id, basket, discount
        return discount

    def _full(self, entry, discount):
        before, granted = self.excess(), entry.granted
        entry.granted = discount
        passed = self.excess() - before
        entry.granted = granted
        return "budget" if "budget" in passed else "limit" if passed else None

    def cancel(self, order, now):
        user, _, discount = self.orders[order]
        if self.entries[user].order == order:
            self.learn(self.entries[user], now, granted=Decimal(0), order=None)
        return discount

    def figures(self, now):
        """As the status names them."""
        reasons = Counter(entry.reason for entry in self.entries.values())
        paid = sum(map(self.paid, self.offered)) + sum(self.surcharges.values())
        issued = Counter(entry.offer for entry in self.offered)
        return {
            "spent": self.spent,
            "paid": paid,
            "reserved": self.spent - paid,
            "overspent": max(0, paid - self.terms["budget"]),
            "issued": {offer: issued[offer] for offer in self.terms["offers"]},
            "decided": len(self.entries),
            "held_out": reasons["holdout"],
            "barred": sum(reasons[reason] for reason in BARRED),
            "turned_away": sum(reasons[reason] for reason in TURNED_AWAY),
            "redeemed": sum(bool(entry.order) for entry in self.offered),
            "refused": self.refused,
            "limits": [self.used(limit)[period(limit, now)] for limit in self.terms["limits"]],
        }


def period(limit, date):
    """For a `per` that divides a day."""
    return date // limit["per"] if "per" in limit else 0
