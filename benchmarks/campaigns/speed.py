"""Durable decisions a second over HTTP, and a million users from a file, on SQLite."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np

from benchmarks.commands import IDUM, run
from benchmarks.load import load
from idum_training import simulate, train
from tests.support.logs import SHOP, shop_users
from tests.support.servers import service

FILE_USERS, SECONDS = 1_000_000, 5
# Each request is a new user.
BODY = """string.format('{"campaign":"live","users":[{"id":"u%d","features":{"recency":%d,'
  .. '"orders":%d,"basket":%.2f,"age":%d,"channel":"web","region":"north"}}]}',
  n, math.random(5, 90), math.random(0, 8), 20 + 50 * math.random(), math.random(20, 60))"""
TERMS = {
    "offers": {"c5": {"cost": 5}, "c10": {"cost": 10}},
    "budget": 1_500_000,
    "audience": FILE_USERS,
}


RULES = {
    "eligible": {"channel": ["web", "app"], "age": {"min": 18}},
    "limits": [
        {"where": {"region": ["north"]}, "budget": 1_200_000},
        {"where": {"age": {"max": 30}}, "budget": 250_000},
        {"where": {"age": {"min": 25, "max": 45}}, "count": 80_000},
        {"where": {"orders": {"max": 1}}, "budget": 250_000},
        {"where": {"basket": {"min": 50}}, "budget": 500_000},
        {"where": {"recency": {"min": 60}, "channel": ["web"]}, "count": 100_000},
        {"offer": "c5", "count": 100_000},
        {"offer": "c10", "count": 60_000},
        {"offer": "c10", "where": {"orders": {"min": 5}}, "budget": 200_000},
        {"per": "P1D", "budget": 1_000_000},
    ],
    "cooldown": "P14D",
    "min_return": 0.001,
}
ON_REDEMPTION = {"c5": {"cost": 5}, "c10": {"cost": 10, "charged": "on_redemption"}}
ROUNDS = 3


def _rate(client: httpx.Client, name: str, terms: dict[str, object], connections: int) -> float:
    """Decisions a second. Each campaign's users are its own, so that none is in a cooldown."""
    client.put(f"/campaigns/{name}", json=terms, headers={"If-None-Match": "*"}).raise_for_status()
    body = BODY.replace('"live"', f'"{name}"').replace('"u%d"', f'"{name}-%d"')
    load(f"{client.base_url}/assign", body, SECONDS, connections)
    return client.get(f"/campaigns/{name}").json()["decided"] / SECONDS


def table() -> Iterator[Sequence[str]]:
    yield ["Path", "No rules", "All the rules", "Ratio of rates"]
    every_rule = TERMS | RULES | {"offers": ON_REDEMPTION}
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        train(simulate("shop").log, **SHOP, environment="week", store=folder / "models")
        shop_users(FILE_USERS).write_csv(folder / "users.csv")
        with service(folder / "models", folder) as client:
            for connections in (1, 64):
                rates = [
                    [
                        _rate(client, f"{kind}.{connections}.{round}", terms, connections)
                        for kind, terms in (("plain", TERMS), ("ruled", every_rule))
                    ]
                    for round in range(ROUNDS)
                ]
                plain, ruled = np.median(rates, 0)
                path = f"One user a request, {connections} at a time"
                yield [path, f"{plain:,.0f} a second", f"{ruled:,.0f}", f"{ruled / plain:.2f}"]
            # The file with a cooldown goes first, before its users have had any offer.
            for name, terms in (("ruled", every_rule), ("plain", TERMS)):
                client.put(f"/campaigns/{name}", json=terms).raise_for_status()

        flags = ["users.csv", "--id=user_id", "--out=out.csv"]
        ruled, plain = (
            run(*IDUM, "campaign", "assign", name, *flags, cwd=folder)
            for name in ("ruled", "plain")
        )
        figures = [f"{done}; {done.megabytes:,.0f} MB" for done in (plain, ruled)]
        ratio = f"{plain.seconds / ruled.seconds:.2f}"
        yield [f"{FILE_USERS:,} users from a CSV file", *figures, ratio]
