"""Users arrive one at a time. How much of the best allocation in hindsight does pacing earn?"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import numpy as np

from idum.allocation import solve
from idum.allocation.offer_values import face_costs
from idum.arrays import Floats, Integers
from idum_service.campaigns.campaign import Campaign, State
from idum_service.campaigns.policy.adoption import expect_users_like
from idum_service.campaigns.policy.eligibility import Options
from idum_service.campaigns.policy.pipeline import Call, choose
from idum_service.campaigns.terms import Terms

OFFERS = {"small": {"cost": 2}, "medium": {"cost": 5}, "large": {"cost": 10}}
BUDGET_PER_USER = 1.5


def uplifts(users: int, rng: np.random.Generator) -> Floats:
    """Larger offers do more, at a falling rate, and some users are put off."""
    response = rng.normal(0.03, 0.025, (users, 1))
    return response * [0.6, 1.0, 1.3] + rng.normal(0, 0.006, (users, 3))


def _options(gains: Floats, costs: Integers) -> Options:
    face = np.broadcast_to(costs, gains.shape)
    return Options(gains, gains, face, np.full(len(gains), "", object), np.zeros(len(gains)))


def share_of_hindsight(
    users: int, change: float = 1.0, audience: float = 1.0, ends: bool = False, seed: int = 0
) -> float:
    """From half-way, uplift is multiplied by `change`. One user arrives each second."""
    rng = np.random.default_rng(seed)
    gains = uplifts(users, rng) * np.where(np.arange(users) < users / 2, 1, change)[:, None]
    terms = Terms(
        offers=OFFERS,
        budget=BUDGET_PER_USER * users,
        audience=int(audience * users),
        holdout=0,
        explore=0,
        ends=datetime.fromtimestamp(users, UTC) if ends else None,
    )
    campaign = Campaign(0, "", "", terms, 0, State(0.0, rng.bytes(16)))
    costs = face_costs(terms.offers)
    expect_users_like(campaign, _options(uplifts(5_000, rng), costs))
    options = _options(gains, costs)
    earned = sum(
        choose(campaign, [b"%d" % i], options[i : i + 1], Call(i, i))[0].uplift or 0
        for i in range(users)
    )
    return earned / solve(gains, costs, campaign.budget).upper_bound


def table(users: int = 100_000) -> Iterator[Sequence[str]]:
    cases = {
        "Steady": {},
        "Uplift rises by a fifth half-way": {"change": 1.2},
        "Uplift falls by a fifth half-way": {"change": 0.8},
        "`audience` is twice the truth": {"audience": 2},
        "`audience` is half the truth": {"audience": 0.5},
        "Twice the truth, with `ends`": {"audience": 2, "ends": True},
        "Half the truth, with `ends`": {"audience": 0.5, "ends": True},
    }
    yield ["Traffic", "Share of hindsight's best"]
    for name, case in cases.items():
        yield [name, f"{share_of_hindsight(users, **case):.2%}"]
