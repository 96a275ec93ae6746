"""Each answer that checkout can get, and what real costs do to the spend and the log."""

from contextlib import closing

import polars as pl
import pytest

from idum.bundle.store import Store
from idum.errors import Conflict
from idum.settings import settings
from idum.tables.export_columns import DISCOUNT
from idum_service.campaigns.assignment import files
from idum_service.features.store import FeatureStore
from tests.support.desk import Desk
from tests.support.servers import eventually, service

DAY = 86_400
USERS = pl.DataFrame({"user_id": [f"u{i}" for i in range(200)], "shop": ["a", "b"] * 100})
AT_RANDOM = {"holdout": 0, "explore": 1, "explore_budget": 1, "audience": 1}
P10 = {"percent": 10, "min_basket": 40, "max_discount": 25}
ON_CONVERSION = {"c5": {"cost": 5, "charged": "on_conversion"}}


@pytest.fixture
def desk(tmp_path):
    """With no model, on SQLite."""
    with closing(FeatureStore(settings(database_url=f"sqlite:///{tmp_path}/idum.db"))) as features:
        yield Desk(features, Store(tmp_path / "empty"))


def issue(desk, users=USERS[:40], **terms):
    """To half of the users, while there is room. Returns those who got an offer."""
    desk.put(**AT_RANDOM | terms)
    return recipients(desk, users)


def recipients(desk, users):
    return [row["id"] for row in desk.ask(users)["assignments"] if row["offer"]]


def test_checkout_gets_the_discount_or_the_reason_over_http(tmp_path):
    path = "/campaigns/spring"
    with service(tmp_path / "empty", tmp_path) as client:

        def redeem(id, order, basket):
            sent = {"id": id, "order": order, "basket": basket}
            answer = client.post(f"{path}/redemptions", json=sent)
            if not answer.is_success:
                return answer.status_code
            assert answer.json()["granted"] == bool(answer.json()["discount"])
            return answer.json()["discount"] or answer.json()["reason"]

        def change(**more):
            terms = AT_RANDOM | {"offers": {"p10": P10}, "budget": 10_000} | more
            client.put(path, json=terms, params={"force": True}).raise_for_status()

        change()
        users = [{"id": id, "features": {}} for id in USERS["user_id"][:100]]
        answers = client.post("/assign", json={"campaign": "spring", "users": users}).json()
        a, b, c, *_ = (row["id"] for row in answers["assignments"] if row["offer"])
        without = next(row["id"] for row in answers["assignments"] if not row["offer"])
        client.post(f"{path}/exclusions", json={"ids": [c]}).raise_for_status()
        assert [redeem(id, "o/1", 50) for id in ("nobody", without, c)] == ["no_offer"] * 3
        assert [redeem(a, "o/1", basket) for basket in (39.99, -1)] == ["basket_too_small", 422]
        assert [redeem(a, "o/1", 82.5), redeem(a, "o/1", 82.5)] == [8.25, 8.25]
        assert [redeem(a, "o/1", 90), redeem(b, "o/1", 82.5)] == [409, 409]
        assert redeem(a, "o/2", 50) == "used"
        for _ in range(2):
            cancelled = client.delete(f"{path}/redemptions/o/1").json()
            assert cancelled == {"cancelled": True, "discount": 8.25}
        assert client.delete(f"{path}/redemptions/o/2").status_code == 404
        assert [redeem(a, "o/1", 82.5), redeem(a, "o/1", 900)] == ["cancelled", 25]
        change(budget=30)
        assert redeem(b, "o/3", 50.1) == "budget"
        change(limits=[{"budget": 30}])
        assert [redeem(b, "o/3", 50.1), redeem(b, "o/3", 50)] == ["limit", 5]
        status = client.get(path).json()
        assert [status[name] for name in ("paid", "redeemed", "refused")] == [30, 2, 2]
        client.delete(f"{path}/redemptions/o/3").raise_for_status()
        change(outcome_window=0.01)
        eventually(lambda: redeem(b, "o/4", 1) == "expired")


def test_a_cancellation_never_raises_the_spend(desk):
    first, *_ = issue(desk, offers=ON_CONVERSION)
    assert desk.redeem(first, "o", 3)["discount"] == 3
    desk.now += 8 * DAY
    desk.report([first], 1, complete=True)
    assert desk.status()["spent"] == 3
    desk.cancel("o")
    assert desk.status()["spent"] == 0


def test_a_free_offer_is_used_once_too(desk):
    first, *_ = issue(desk, offers={"c0": {"cost": 0, "charged": "on_redemption"}})
    assert desk.redeem(first, "o1", 30)["granted"]
    assert desk.redeem(first, "o2", 30)["reason"] == "used"


@pytest.mark.parametrize("terms", [{"budget": 10, "limits": []}, {"limits": [{"budget": 10}]}])
def test_a_longer_window_revives_no_offer_whose_money_has_gone(desk, terms):
    issue(desk, offers=ON_CONVERSION, limits=[{"budget": 10}])
    desk.now += 8 * DAY
    desk.report([], 0, complete=True)
    assert len(recipients(desk, USERS[40:80])) == 2
    with pytest.raises(Conflict, match=f"Raise {next(iter(terms))}"):
        desk.update(outcome_window=30 * DAY, **terms)
    desk.update(outcome_window=30 * DAY, budget=20, limits=[{"budget": 20}])
    assert desk.status()["reserved"] == desk.status()["limits"][0]["used"] == 20


def test_a_revived_coupon_still_counts_in_the_day_of_its_issue(desk):
    first, second, *_ = issue(desk, offers={"p10": P10}, limits=[{"per": DAY, "budget": 500}])
    desk.update(limits=[{"per": DAY, "budget": 30}])
    assert desk.redeem(first, "o1", 250)["discount"] == 25
    desk.now += 9 * DAY
    for user in range(100, 103):
        desk.ask(USERS[user])
    desk.update(outcome_window=30 * DAY)
    assert desk.redeem(second, "o2", 250)["reason"] == "limit"


def test_a_clock_that_is_behind_does_not_reopen_a_full_day(desk):
    assert len(issue(desk, limits=[{"per": DAY, "count": 3}])) == 3
    desk.now += DAY
    assert sum(len(recipients(desk, USERS[at : at + 20])) for at in (40, 60, 80)) == 3
    desk.now -= DAY
    assert [recipients(desk, USERS[at : at + 20]) for at in (100, 120, 140)] == [[], [], []]


def test_a_file_that_stalls_for_days_does_not_reopen_its_day(desk, monkeypatch):
    monkeypatch.setattr(files, "CHUNK_USERS", 50)
    desk.put(**AT_RANDOM, limits=[{"per": DAY, "count": 3}])
    chunks = desk.mail(USERS[:100])
    assert next(chunks)["offer"].count() == 3
    desk.now += 2 * DAY
    for user in range(100, 103):
        desk.ask(USERS[user])
    with pytest.raises(Conflict, match="Run it again"):
        next(chunks)
    assert len(desk.mailed(USERS[:100])) == 100


def test_a_user_who_bought_during_their_cooldown_is_decided_after_it(desk):
    first, *_ = issue(desk)
    later, user = desk.beside("summer"), [{"id": first, "features": {}}]
    later.put(**AT_RANDOM, cooldown=DAY)
    assert later.reasons(user) == ["cooldown"]
    later.report([first], 1)
    desk.now += DAY
    assert later.reasons(user) == ["explore"]


def test_an_offer_charged_on_issue_costs_more_only_once_its_total_does(desk):
    got = issue(desk, offers={"c5": {"cost": 5}}, budget=15)
    spent = []
    for user, cost in ((0, 12), (1, 7.5), (2, 0), (0, 4)):
        desk.report([got[user]], 1, costs=[cost])
        spent.append((desk.status()["spent"], desk.status()["overspent"]))
    assert spent == [(15, 0), (19.5, 4.5), (19.5, 4.5), (15, 0)]


def test_the_log_has_each_users_real_discount_once_one_is_known(desk):
    granted, cancelled, told, *_ = issue(desk, offers={"p10": P10})
    assert DISCOUNT not in desk.exported(everything=True).columns
    desk.redeem(granted, "o1", 82.5)
    desk.redeem(cancelled, "o2", 60)
    desk.cancel("o2")
    desk.redeem(told, "o3", 50)
    desk.report([told], 1, costs=[7])
    desk.report(USERS["user_id"][:40], 1)

    def discounts(everything):
        return dict(desk.exported(everything)["id", DISCOUNT].rows())

    known = {granted: 8.25, cancelled: 0, told: 7}
    assert discounts(everything=True) == dict.fromkeys(USERS["user_id"][:40]) | known
    desk.now += 7 * DAY
    assert discounts(everything=False) == dict.fromkeys(USERS["user_id"][:40], 0) | known
