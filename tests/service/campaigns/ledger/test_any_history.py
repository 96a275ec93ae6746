"""Whatever is done to three campaigns, in whatever order, they agree with a plain ledger.

For a long run, set HISTORIES to the number of histories to try.
"""

import os
import random
from copy import deepcopy
from decimal import Decimal

import polars as pl
import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, Phase, event, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from idum.bundle.store import Store
from idum.errors import Conflict, NotFound
from idum_service.campaigns.assignment import files
from idum_service.database import tables
from idum_training import simulate
from tests.support.plain_ledger import (
    BARRED,
    DAY,
    TURNED_AWAY,
    Entry,
    PlainLedger,
    capacity,
    meets,
    period,
)

HOUR = 3_600
USERS = simulate("baskets", 80, draw=1).log.drop("week", "coupon", "bought", "revenue", "discount")
IDS = USERS["user_id"].to_list()
OFFERS = {
    "gift": {"cost": 2, "charged": "on_issue"},
    "back": {"percent": 20, "max_discount": 4, "charged": "on_conversion"},
    "p10": {"percent": 10, "min_basket": 20, "max_discount": 9, "charged": "on_redemption"},
}
LIMITS = [
    {"where": {"shop": ["a"]}, "budget": 14},
    {"where": {"shop": ["a", "b"]}, "count": 14},
    {"where": {"shop": ["b"]}, "per": 6 * HOUR, "count": 2},
    {"offer": "p10", "per": DAY, "budget": 12},
    {"offer": "p10", "count": 12},
    {"per": DAY, "budget": 25},
]
COMMON = {"audience": 20, "holdout": 0.15, "outcome_window": DAY, "eligible": {}, "cooldown": None}
COMMON |= {"offers": OFFERS, "pause_on_ood": False, "pause_on_harm": False}
CAMPAIGNS = {
    "blind": COMMON | {"budget": 45, "cooldown": 2 * DAY},
    "even": COMMON | {"budget": 40, "explore": 0.85, "explore_budget": 1},
    "learnt": COMMON
    | {"budget": 25, "explore": 0, "cooldown": DAY, "eligible": {"shop": ["a", "b"]}}
    | {"offers": {"p10": OFFERS["p10"]}},
}
"""Only the last has a model. It expects a coupon to cost little, so checkout runs out of money."""
names = st.sampled_from(list(CAMPAIGNS))
seeds = st.integers(0, 2**16)


class History(RuleBasedStateMachine):
    """Each rule draws its details from one seed, so that its steps are of a useful size."""

    def __init__(self, desk):
        super().__init__()
        self.desk, self.plain, self.mailings, self.steps = desk, {}, [], 0
        with desk.ledger.database.writing() as connection:
            for table in ("redemptions", "decisions", "exclusions", "campaigns"):
                connection.execute(tables.metadata.tables[table].delete())

    def dice(self, seed):
        self.steps += 1
        return random.Random(f"{seed} {self.steps}")

    @initialize(seed=seeds)
    def open_campaigns(self, seed):
        dice = self.dice(seed)
        self.desk.now = 1_700_000_000.0
        self.desks = {name: self.desk.beside(name) for name in CAMPAIGNS}
        for name, terms in CAMPAIGNS.items():
            if name != "learnt":
                self.desks[name].store = Store(self.desk.store.root.with_name("empty"))
            self.plain[name] = PlainLedger(terms | {"limits": dice.sample(LIMITS, 3)})
            self.desks[name].put(**self.plain[name].terms)
            self.ask(name, seed)

    def some_users(self, dice, most):
        """A user's shop is not always the same."""
        users = USERS[dice.sample(range(len(USERS)), dice.randint(1, most))]
        return users.with_columns(shop=pl.Series(dice.choices("abc", k=len(users))))

    @rule(name=names, seed=seeds)
    def ask(self, name, seed):
        dice = self.dice(seed)
        users, reconsider = self.some_users(dice, 18), dice.random() < 0.5
        answers = self.desks[name].ask(users, reconsider=reconsider)["assignments"]
        self.take(name, users, answers, self.desk.now, reconsider)

    @rule(name=names, seed=seeds)
    def try_a_dry_run(self, name, seed):
        dice = self.dice(seed)
        send = dice.choice([self.desks[name].ask, self.desks[name].mailed])
        send(self.some_users(dice, 10), dry_run=True, reconsider=True)

    @rule(name=names, seed=seeds)
    def start_a_file(self, name, seed):
        """It may be one that is under way, or that was cut short."""
        dice = self.dice(seed)
        users = self.some_users(dice, 18)
        if self.mailings and dice.random() < 0.3:
            name, users, *_ = dice.choice(self.mailings)
        reconsider = dice.random() < 0.5
        chunks = self.desks[name].mail(users, reconsider=reconsider)
        self.mailings.append((name, users, chunks, self.desk.now, reconsider))
        self.mail_a_chunk(self.mailings[-1])

    @rule()
    def go_on_with_the_files(self):
        for mailing in list(self.mailings):
            self.mail_a_chunk(mailing)

    def mail_a_chunk(self, mailing):
        name, users, chunks, date, reconsider = mailing
        try:
            answers = next(chunks).rename({"user_id": "id"}).to_dicts()
        except StopIteration, Conflict:  # The terms have changed, or its period is long over.
            self.mailings = [other for other in self.mailings if other is not mailing]
        else:
            self.take(name, users, answers, date, reconsider)

    def take(self, name, users, answers, date, reconsider):
        """The product chooses the offers. The plain ledger says whether it might."""
        plain, before = self.plain[name], self.plain[name].excess()
        shops = dict(users["user_id", "shop"].rows())
        for answer in answers:
            id, offer, reason = answer["id"], answer["offer"], answer["reason"]
            fields, old = {"shop": shops[id]}, plain.entries.get(id)
            barred = self.bar(name, id, fields, date)
            is_open = old and old.erased_under is None and not barred
            if id in plain.excluded:
                assert (offer, reason) == (None, "excluded")
            elif not old or (is_open and old.reason in BARRED):
                assert (reason if reason in BARRED else None) == barred
                assert not (offer and barred)
                meant = bool(offer) or (reason == "holdout" and self.was_meant(name, id))
                plain.entries[id] = Entry(fields, offer, reason, date, meant)
                event(f"{'passed' if old else 'decided'}: {reason}")
            elif (offer, reason) != (old.offer, old.reason):
                assert all([reconsider, is_open, old.reason in TURNED_AWAY, not old.outcome])
                plain.entries[id] = Entry(fields, offer, reason, date, meant=True)
                event("reconsidered")
        assert not plain.excess() - before

    def bar(self, name, id, fields, date):
        terms = self.plain[name].terms
        if not meets(fields, terms["eligible"]):
            return "ineligible"
        others = [plain.entries.get(id) for other, plain in self.plain.items() if other != name]
        last = max((entry.date for entry in others if entry and entry.meant), default=0)
        return "cooldown" if terms["cooldown"] and date < last + terms["cooldown"] else None

    def was_meant(self, name, id):
        query = sa.text(
            "SELECT intended FROM decisions JOIN campaigns ON campaigns.id = campaign "
            "WHERE name = :name AND user_id = :id"
        )
        with self.desk.ledger.database.reading() as connection:
            return bool(connection.scalar(query, {"name": name, "id": id}))

    def some_decided(self, name, dice, most):
        """Mostly users with an offer."""
        entries = self.plain[name].entries
        ids = [id for id, entry in entries.items() if entry.offer or dice.random() < 0.1]
        return dice.sample(ids, min(most, len(ids)))

    @rule(name=names, seed=seeds)
    def check_out(self, name, seed):
        dice, plain = self.dice(seed), self.plain[name]
        for id in [*self.some_decided(name, dice, 6), dice.choice(IDS)]:
            basket = Decimal(dice.choice(["0", "7.5", "19.99", "20", "64.35", "300", "300"]))
            self.redeem(name, id, f"order-{dice.randrange(40)}", basket)
        for order in dice.sample(list(plain.orders), min(2, len(plain.orders))):
            id, basket, _ = plain.orders[order]
            self.redeem(name, id, order, basket)

    def redeem(self, name, id, order, basket):
        expected = self.plain[name].redeem(id, order, basket, self.desk.now)
        event(f"checkout: {expected if isinstance(expected, str) else 'granted'}")
        if expected == "conflict":
            with pytest.raises(Conflict, match="another user or basket"):
                self.desks[name].redeem(id, order, basket)
        else:
            answer = self.desks[name].redeem(id, order, basket)
            assert answer["discount" if answer["granted"] else "reason"] == expected

    @rule(name=names, seed=seeds)
    def cancel(self, name, seed):
        plain = self.plain[name]
        for order in self.dice(seed).sample(list(plain.orders), min(2, len(plain.orders))):
            spent = plain.spent
            assert self.desks[name].cancel(order)["discount"] == plain.cancel(order, self.desk.now)
            assert plain.spent <= spent
        with pytest.raises(NotFound):
            self.desks[name].cancel("never-placed")

    @rule(name=names, seed=seeds)
    def report(self, name, seed):
        """The one step that may overspend."""
        dice, plain, now = self.dice(seed), self.plain[name], self.desk.now
        ids, complete = self.some_decided(name, dice, 6), dice.random() < 0.5
        outcomes = dice.choices([0, 1], k=len(ids))
        costs = dice.choices([None, 0, 1.5, 11], [10, 1, 1, 1], k=len(ids))
        self.desks[name].report(ids, outcomes, costs=costs, complete=complete)
        for id, outcome, cost in zip(ids, outcomes, costs, strict=True):
            told = {} if cost is None else {"told": Decimal(cost)}
            plain.learn(plain.entries[id], now, outcome=outcome, **told)
        for entry in plain.offered * complete:
            plain.learn(entry, now)

    @rule(name=names, seed=seeds)
    def change_terms(self, name, seed):
        dice, now = self.dice(seed), self.desk.now
        old, new = self.plain[name], deepcopy(self.plain[name])
        limits = [dict(limit) for limit in dice.sample(LIMITS, dice.randint(0, 4))]
        for limit in limits:
            limit["budget" if "budget" in limit else "count"] *= dice.choice([1, 2, 3])
        choices = {
            "limits": limits,
            "budget": max(0, old.terms["budget"] + dice.choice([-10, 10, 30])),
            "outcome_window": dice.choice([6 * HOUR, DAY, 9 * DAY]),
            "cooldown": dice.choice([None, 6 * HOUR, 2 * DAY]),
            "eligible": dice.choice([{}, {"shop": ["a", "c"]}]),
        }
        change = dict(dice.sample(list(choices.items()), 2))
        new.terms |= change
        wheres = [limit.get("where") for limit in new.terms["limits"]]
        for entry in new.entries.values():
            entry.erased_under = entry.erased_under and [
                where for where in entry.erased_under if where in wheres
            ]
        before = new.excess()
        for entry in new.offered:
            entry.released &= new.has_lapsed(entry, now)
        too_low = new.terms["budget"] < min(old.terms["budget"], new.spent) or any(
            new.used(limit)[period(limit, now)] > capacity(limit)
            for limit in new.terms["limits"]
            if limit not in old.terms["limits"]
        )
        if too_low or new.excess() - before:
            event("terms refused")
            with pytest.raises(Conflict):
                self.desks[name].update(force=True, **change)
        else:
            self.desks[name].update(force=True, **change)
            self.plain[name] = new

    @rule(name=names, seed=seeds)
    def delete_and_exclude(self, name, seed):
        dice = self.dice(seed)
        for id in self.some_decided(name, dice, 2):
            self.desk.features.delete(id)
            for plain in self.plain.values():
                if (entry := plain.entries.get(id)) and entry.erased_under is None:
                    entry.erased_under = [limit.get("where") for limit in plain.terms["limits"]]
        self.plain[name].excluded.add(id := dice.choice(IDS))
        self.desks[name].exclude([id])

    @rule(seed=seeds)
    def wait(self, seed):
        self.desk.now += self.dice(seed).choice([1, 2 * HOUR, 6 * HOUR, DAY, DAY])

    @invariant()
    def the_figures_are_the_plain_sums(self):
        for name, plain in self.plain.items():
            status, figures = self.desks[name].status(), plain.figures(self.desk.now)
            status["limits"] = [limit["used"] for limit in status["limits"]]
            assert {figure: status[figure] for figure in figures} == figures
            assert 0 <= status["remaining"] <= max(0, status["budget"] - status["spent"])


def test_no_history_breaks_a_budget_a_limit_or_a_cooldown(coupon_desk, monkeypatch):
    monkeypatch.setattr(files, "CHUNK_USERS", 5)
    run_state_machine_as_test(
        lambda: History(coupon_desk),
        settings=settings(
            max_examples=int(os.environ.get("HISTORIES", "8")),
            stateful_step_count=80,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
