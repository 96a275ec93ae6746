"""Two replicas and files at once, for two campaigns with one audience, while they are killed."""

import io
import os
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count

import polars as pl

from tests.support.servers import eventually, service

IDS = [f"u{i}" for i in range(1_500)]
SHOPS = {id: "abc"[i % 3] for i, id in enumerate(IDS)}
NAMES = ("spring", "summer")
TERMS = {
    "offers": {"c2": {"cost": 2}, "p10": {"percent": 10, "max_discount": 8}},
    "budget": 900,
    "audience": 600,
    "cooldown": "P14D",
    "limits": [{"where": {"shop": ["a"]}, "budget": 120}, {"offer": "c2", "count": 40}],
}
SMALL_CHUNKS = (
    "from idum_service.campaigns.assignment import files; files.CHUNK_USERS = 10; "
    "from idum_cli.main import main; main()"
)


class Shop:
    """Customers, and all that they were told."""

    def __init__(self, replicas):
        self.replicas, self.closing = replicas, threading.Event()
        self.offers, self.grants, self.cancelled = {}, {}, set()

    def send(self, dice, method, path, body=None):
        """Again and again, as a checkout would, until a replica answers."""

        def attempt():
            answer = dice.choice(self.replicas).request(method, path, json=body)
            return answer.status_code != 503 and answer.raise_for_status().json()

        return eventually(attempt, 120)

    def serve(self, seed):
        dice = random.Random(seed)
        for visit in count():
            if self.closing.is_set():
                return
            name, id, order = dice.choice(NAMES), dice.choice(IDS[:500]), f"{seed}-{visit}"
            sent = {"campaign": name, "users": [{"id": id, "features": {"shop": SHOPS[id]}}]}
            (answer,) = self.send(dice, "POST", "/assign", sent)["assignments"]
            assert self.offers.setdefault((name, id), answer["offer"]) == answer["offer"]
            if answer["offer"]:
                path = f"/campaigns/{name}/redemptions"
                sent = {"id": id, "order": order, "basket": dice.choice([25, 60, 200])}
                if discount := self.send(dice, "POST", path, sent)["discount"]:
                    self.grants[name, id, order] = discount
                    if dice.random() < 0.3:
                        assert self.send(dice, "DELETE", f"{path}/{order}")["discount"] == discount
                        self.cancelled.add(order)


def test_every_offer_and_grant_survives_and_no_rule_is_broken(tmp_path, database_url, request):
    pl.DataFrame({"id": IDS, "shop": SHOPS.values()}).reverse().write_csv(tmp_path / "users.csv")
    with ExitStack() as stack:

        def replica():
            return service(tmp_path / "models", tmp_path, database_url=database_url)

        def mail(name):
            command = [sys.executable, "-c", SMALL_CHUNKS, "campaign", "assign", name]
            command += ["users.csv", "--id=id", f"--out={name}.csv"]
            environment = os.environ | {"IDUM_DATABASE_URL": database_url}
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, env=environment))
            stack.callback(process.kill)
            return process

        def wait_for_grants(more):
            goal = len(shop.grants) + more
            eventually(lambda: len(shop.grants) >= goal or any(c.done() for c in customers), 120)

        def status(name):
            return shop.send(random.Random(0), "GET", f"/campaigns/{name}")

        shop = Shop([stack.enter_context(replica()) for _ in range(2)])
        for name in NAMES:
            shop.replicas[0].put(f"/campaigns/{name}", json=TERMS).raise_for_status()
        first_run = mail("spring")
        eventually(lambda: status("spring")["decided"], 120)
        pool = stack.enter_context(ThreadPoolExecutor(8))
        stack.callback(shop.closing.set)
        customers = [pool.submit(shop.serve, seed) for seed in range(8)]
        wait_for_grants(1)
        first_run.kill()
        if database_url.startswith("postgresql"):
            request.getfixturevalue("postgres").crash_and_restart()
        runs = [mail(name) for name in NAMES]
        wait_for_grants(10)
        shop.replicas[0].process.kill()
        wait_for_grants(5)
        assert [run.wait(120) for run in runs] == [0, 0]
        shop.closing.set()
        for customer in customers:
            customer.result()

        offered = []
        for name in NAMES:
            text = shop.replicas[1].get(f"/campaigns/{name}/decisions?all=true").text
            offered += check(name, pl.read_csv(io.StringIO(text)), status(name), shop, tmp_path)
        assert len(set(offered)) == len(offered) > 100


def check(name, log, status, shop, folder):
    """One campaign's log, against what the shop and the file were told. Returns its recipients."""
    offers = dict(log.select("id", pl.col("offer").replace("none", None)).rows())
    assert len(offers) == len(log) == len(IDS)
    assert dict(pl.read_csv(folder / f"{name}.csv")["id", "offer"].rows()) == offers
    assert all(offers[id] == offer for (of, id), offer in shop.offers.items() if of == name)
    standing = [
        (id, discount)
        for (of, id, order), discount in shop.grants.items()
        if of == name and order not in shop.cancelled
    ]
    assert len(dict(standing)) == len(standing) == status["redeemed"]
    costs = {id: 2 for id in IDS if offers[id] == "c2"} | dict(standing)
    assert dict(log.filter(pl.col("idum_cost") > 0)["id", "idum_cost"].rows()) == costs
    assert sum(costs.values()) == status["spent"] <= TERMS["budget"]
    in_a, of_c2 = (limit["used"] for limit in status["limits"])
    assert sum(cost for id, cost in costs.items() if SHOPS[id] == "a") == in_a <= 120
    assert list(offers.values()).count("c2") == of_c2 <= 40
    return [id for id in IDS if offers[id]]
