"""The forecast of what coupons will cost, against shops whose truth is known."""

import msgspec
import numpy as np
import pytest
from scipy.stats import norm

from idum.allocation.money import UNIT
from idum_service.campaigns.liability import Coupons, Liability, safety_factor

LIFE = 7 * 86_400
DELAYS = {
    "at once": lambda rng, n: rng.exponential(100, n),
    "in days": lambda rng, n: rng.exponential(LIFE / 5, n) % LIFE,
    "evenly": lambda rng, n: rng.uniform(0, LIFE, n),
}


def fresh(**more):
    return Liability({"p10": Coupons(0.05, 20 * UNIT)}, **more)


def run(liability, delay, correction, days=14, hourly=300):
    """Each coupon is said to cost 1, and a discount is 10. Returns what is truly still to pay."""
    rng = np.random.default_rng(0)
    now = days * 86_400
    to_pay = 0
    for date in range(0, now, 3_600):
        liability.issue("p10", hourly * UNIT, date)
        liability.coupons["p10"].count += hourly - 1
        for age in delay(rng, rng.binomial(hourly, correction / 10)):
            if date + age > now:
                to_pay += 10 * UNIT
            else:
                liability.grant("p10", 10 * UNIT, age / LIFE)
                liability.pay("p10", 10 * UNIT)
    liability.review(now, LIFE, now)
    return to_pay


@pytest.mark.parametrize("delay", DELAYS)
@pytest.mark.parametrize("correction", [0.3, 1.0, 1.7])
def test_the_forecast_tells_cheap_coupons_from_slow_customers(delay, correction):
    liability = fresh()
    to_pay = run(liability, DELAYS[delay], correction)
    assert liability.coupons["p10"].correction == pytest.approx(correction, rel=0.06)
    assert liability.to_pay == pytest.approx(to_pay, rel=0.15, abs=300 * UNIT)
    assert len(msgspec.json.encode(liability)) < 4_000


def test_until_checkout_asks_only_reports_free_money():
    liability = fresh()
    liability.issue("p10", 5_000 * UNIT, 0)
    liability.review(9 * LIFE, LIFE, 0)
    assert liability.to_pay == pytest.approx(5_000 * UNIT)
    liability.pay("p10", 2_000 * UNIT)
    liability.review(9 * LIFE, LIFE, 0)
    assert liability.to_pay == pytest.approx(3_000 * UNIT)
    liability.take_reports(LIFE)
    liability.review(9 * LIFE, LIFE, 0)
    assert liability.to_pay == 0
    assert liability.coupons["p10"].correction == pytest.approx(0.4, abs=0.02)


def test_one_stray_redemption_before_the_mail_goes_out_frees_little():
    liability = fresh()
    liability.issue("p10", 5_000 * UNIT, 0)
    liability.coupons["p10"].count = 5_000
    liability.grant("p10", 10 * UNIT, 60 / LIFE)
    liability.review(LIFE / 7, LIFE, LIFE / 7)
    assert liability.to_pay > 4_500 * UNIT


def test_an_earlier_campaigns_delays_make_the_first_days_surer():
    last = fresh()
    run(last, DELAYS["in days"], 1.0)
    alone, taught = fresh(), fresh(earlier=last.timing(14 * 86_400, LIFE))
    for liability in (alone, taught):
        run(liability, DELAYS["in days"], 1.5, days=2)
    assert taught.coupons["p10"].correction == pytest.approx(1.5, rel=0.12)
    assert taught.error < 0.7 * alone.error


@pytest.mark.parametrize("free", [0, 30, 1_000, 10**6])
def test_what_may_be_issued_leaves_its_own_margin(free):
    liability = fresh()
    liability.issue("p10", UNIT, 0)
    liability.review(0, LIFE, 0)
    budget = free * UNIT
    room = liability.room(budget, budget, 0.0)
    assert 0.98 * budget - UNIT <= room + liability.margin(budget, 0.0, room) <= budget


@pytest.mark.parametrize("factor", [0.3, 0.8, 1.3, 2.0])
def test_the_safety_factor_inverts_the_normal_shortfall(factor):
    shortfall = norm.pdf(factor) - factor * norm.sf(factor)
    assert safety_factor(shortfall) == pytest.approx(factor, abs=0.2)
