"""A simulated shop with percentage coupons, whose checkout asks before it gives a discount."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from idum.arrays import Floats
from idum.bundle.store import Store
from idum.settings import settings
from idum_service.campaigns.campaign import DAY
from idum_service.campaigns.reporting.plan import plan
from idum_service.features.store import FeatureStore
from idum_training import simulate, train
from idum_training.simulation.baskets import OFFERS, respond
from tests.support.desk import Desk
from tests.support.logs import SHOP

WEEK = 7 * DAY
VALUE = 50
Delay = Callable[[np.random.Generator, int], Floats]


@dataclass(frozen=True)
class Shop:
    """Users come in equal `calls` over so many `days`. A call for over 100 is a mailing."""

    days: int = 28
    calls: int = 600
    delay: Delay = lambda rng, users: rng.exponential(1.5 * DAY, users) % WEEK
    baskets: float = 1.0
    """How much larger they are than in the model's log."""
    after_another: bool = False
    """A campaign like it has been run before, on other users."""
    users: int = 60_000
    budget: int = 12_000


SHOPS = {
    "Live for four weeks; most redeem within two days": Shop(),
    "Baskets are a third larger than in the log": Shop(baskets=4 / 3),
    "Baskets are a quarter smaller": Shop(baskets=0.75),
    "Redeemed within minutes": Shop(delay=lambda rng, users: rng.exponential(200, users)),
    "Redeemed early or on the last days": Shop(
        delay=lambda rng, users: WEEK * rng.beta(0.5, 0.7, users)
    ),
    "A mailing each day for a week": Shop(days=7, calls=7),
    "The same, after an earlier campaign": Shop(days=7, calls=7, after_another=True),
    "One mailing": Shop(days=1, calls=1),
}


@dataclass(frozen=True)
class Result:
    granted: float
    """As a share of the budget."""
    refused: float
    """As a share of the valid coupons that were shown."""
    profit: float
    """The true uplift of the offers made, at its value, less the discounts granted."""


def terms_of(shop: Shop, charged: str = "on_redemption") -> dict[str, object]:
    offers = {name: offer | {"charged": charged} for name, offer in OFFERS.items()}
    return {"offers": offers, "budget": shop.budget, "audience": shop.users, "value": VALUE}


def run(store: Store, shop: Shop, seed: int, charged: str = "on_redemption") -> Result:
    with TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/idum.db"
        with closing(FeatureStore(settings(database_url=url))) as features:
            desk = Desk(features, store)
            if shop.after_another:
                _campaign(desk, shop, 1_000 + seed, charged)
            desk.name = "measured"
            return _campaign(desk, shop, seed, charged)


def _campaign(desk: Desk, shop: Shop, seed: int, charged: str) -> Result:
    """Each day the shop reports its closed windows, which frees what was reserved for them."""
    rng = np.random.default_rng(seed)
    world = simulate("baskets", shop.users, draw=seed)
    users = world.log.drop("week", "coupon", "bought", "revenue", "discount")
    checkouts: list[tuple[float, str, float]] = []
    reasons = []

    def advance(until: float) -> None:
        while checkouts and checkouts[0][0] <= until:
            desk.now, id, basket = heapq.heappop(checkouts)
            reasons.append(desk.redeem(id, f"order-{id}", basket).get("reason"))
        desk.now = until

    desk.put(**terms_of(shop, charged))
    start = reported = desk.now
    size = shop.users // shop.calls
    gained = 0.0
    for call in range(shop.calls):
        advance(start + call * shop.days * DAY / shop.calls)
        if charged == "on_conversion" and desk.now - reported >= DAY:
            reported = desk.now
            desk.report([], [], complete=True)
        some = users.slice(call * size, size)
        answers = desk.ask(some)["assignments"]
        offers = pl.Series([answer["offer"] for answer in answers], dtype=pl.String)
        truth = world.truth.slice(call * size, size)
        gained += sum(truth[f"uplift_{arm}"].filter(offers == arm).sum() for arm in OFFERS)
        orders = respond(some, offers, rng).with_columns(
            time=desk.now + shop.delay(rng, len(some)), id=some["user_id"]
        )
        for time, id, basket in orders.filter("shown")["time", "id", "basket"].iter_rows():
            heapq.heappush(checkouts, (time, id, round(basket * shop.baskets, 2)))
    advance(desk.now + WEEK)
    paid = float(desk.status()["paid"])
    refused = reasons.count("budget")
    valid = refused + reasons.count(None)
    return Result(paid / shop.budget, refused / valid, VALUE * gained - paid)


def table(seeds: Sequence[int] = (11, 12, 13)) -> Iterator[Sequence[str]]:
    """Each seed has a log, a model and users of its own."""
    header = ["Shop", "Budget granted", "Coupons refused", "Profit over reserving the cap"]
    yield [*header, "In the plan's interval"]
    with TemporaryDirectory() as folder:
        stores = [Store(Path(folder, str(seed))) for seed in seeds]
        for seed, store in zip(seeds, stores, strict=True):
            log = simulate("baskets", 30_000, draw=100 + seed).log
            train(log, **SHOP, cost="discount", ignore=["week", "revenue"], store=store.root)
        for name, shop in SHOPS.items():
            results = [run(store, shop, seed) for seed, store in zip(seeds, stores, strict=True)]
            fewer_calls = replace(shop, calls=min(shop.calls, 60), after_another=False)
            reserving = run(stores[0], fewer_calls, seeds[0], "on_conversion")
            planned = [
                plan(store.open(), terms_of(shop))["at_budget"]["profit"] for store in stores
            ]
            held = [
                p["low"] <= r.profit <= p["high"] for p, r in zip(planned, results, strict=True)
            ]
            yield [
                name,
                ", ".join(f"{result.granted:.1%}" for result in results),
                ", ".join(f"{result.refused:.1%}" for result in results),
                f"{results[0].profit / reserving.profit:.1f}",
                f"{sum(held)} of {len(held)}",
            ]
