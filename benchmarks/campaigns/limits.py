"""Users arrive one at a time under a budget and ten overlapping limits."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import numpy as np

from benchmarks.speed.limits import ten_limits, users_with_fields
from idum.allocation import Rule, allocate
from idum.allocation.conditions import TableFields
from idum.allocation.limits import Limit
from idum_service.campaigns.accounts import unpacked
from idum_service.campaigns.campaign import DAY, Campaign, State
from idum_service.campaigns.decision import Decision
from idum_service.campaigns.policy.adoption import expect_users_like
from idum_service.campaigns.policy.appraisal import appraise
from idum_service.campaigns.policy.pipeline import Call, choose
from idum_service.campaigns.sample import Sample
from idum_service.campaigns.terms import Terms
from tests.support.manifests import trusted

DAYS = 10


def share_of_hindsight(
    count: int, kinds: int | None = None, daily: float | None = None, seed: int = 0
) -> float:
    """`daily` caps each day at that share of the budget. Evenings are thrice as busy as nights."""
    rng = np.random.default_rng(seed)
    users, scores = users_with_fields(count, kinds, seed)
    rule = ten_limits(count, "on_issue")
    manifest = trusted(list(rule.offers))
    moments = rng.uniform(0, DAYS * DAY, 4 * count)
    busy = rng.random(len(moments)) < (2 - np.sin(2 * np.pi * moments / DAY)) / 3
    times = np.sort(moments[busy][:count])

    caps = [Limit(per=DAY, budget=daily * float(rule.budget))] if daily else []
    terms = Terms(
        offers=rule.offers,
        budget=rule.budget,
        limits=(*rule.limits[len(caps) :], *caps),
        audience=count,
        holdout=0,
        explore=0,
        ends=datetime.fromtimestamp(DAYS * DAY, UTC) if daily else None,
    )
    campaign = Campaign(0, "", "", terms, 0, State(0.0, rng.bytes(16)))
    options = appraise(campaign, manifest, scores, terms.standing(TableFields(users)))
    expect_users_like(campaign, options[rng.integers(count, size=200)])
    made: list[Decision] = []

    def recent(most: int) -> Sample:
        last = made[-most:]
        within = unpacked([each.within_limits for each in last], len(terms.limits))
        return Sample.unpacked([each.prospects for each in last], within, len(terms.offers))

    for user, now in enumerate(times.tolist()):
        call = Call(now, now, recent=recent)
        made += choose(campaign, [b"%d" % user], options[user : user + 1], call).values()

    days = [Limit(where={"day": [day]}, budget=cap.budget) for cap in caps for day in range(DAYS)]
    whole = Rule(offers=rule.offers, budget=rule.budget, limits=(*rule.limits[len(caps) :], *days))
    standing = whole.standing(TableFields(users.with_columns(day=times // DAY)))
    best = allocate(manifest, scores, users["id"], whole, standing).upper_bound
    return sum(decision.offer_uplift or 0 for decision in made) / best


def table() -> Iterator[Sequence[str]]:
    cases = {
        "100,000 users": {"count": 100_000},
        "10,000 users": {"count": 10_000},
        "2,000 users": {"count": 2_000},
        "30,000 users of twenty kinds": {"count": 30_000, "kinds": 20},
        "30,000 users, and one limit is a daily cap": {"count": 30_000, "daily": 0.08},
    }
    yield ["Traffic", "Share of hindsight's best"]
    for name, case in cases.items():
        yield [name, f"{share_of_hindsight(**case, seed=7):.2%}"]
