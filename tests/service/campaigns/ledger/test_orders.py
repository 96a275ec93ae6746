"""An orders table gives each user the total of their own window, however it is cut and resent."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
import sqlalchemy as sa

from idum.bundle.store import Store
from idum.errors import IdumError
from idum.tables import Table
from idum_service.campaigns.ledger import orders, outcomes
from idum_service.database.tables import decisions
from tests.support.logs import as_requested, shop_users
from tests.support.servers import service

HOUR, DAY = 3_600, 86_400
DECIDED = 1_700_000_000
"""2023-11-14 22:13:20 UTC."""
USERS = shop_users(600).with_columns(user_id=pl.format("u{}", pl.int_range(600)), recency=80)
ON_CONVERSION = {"offers": {"c5": {"cost": 5, "charged": "on_conversion"}}}


def at(seconds, form="%Y-%m-%dT%H:%M:%SZ"):
    return datetime.fromtimestamp(DECIDED + seconds, UTC).strftime(form)


def start(desk, users=3, model=True, **terms):
    """A campaign with no model adds amounts up; the one with a model has a yes or no outcome."""
    if not model:
        desk.store = Store(desk.store.root.with_name("empty"))
    desk.put(**{"holdout": 0, "explore": 0 if model else None, "audience": users} | terms)
    answers = desk.mailed(USERS[:users])
    desk.now += 30 * DAY
    return answers


def send(desk, *rows, **more):
    names = ["id", "time", "amount", "discount"][: len(rows[0])]
    table = Table(pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row"))
    cells = orders.cells_of(table, "id", "amount", "time", "discount" * (len(names) > 3) or None)
    return orders.record(desk.ledger, "spring", cells, **more)


def stored(desk, column="outcome"):
    query = sa.select(decisions.c.user_id, decisions.c[column])
    with desk.ledger.database.reading() as connection:
        return {id: value for id, value in connection.execute(query) if value is not None}


def test_any_exports_in_any_order_give_the_sums_of_a_plain_count(desk):
    desk.store = Store(desk.store.root.with_name("empty"))
    desk.put()
    for day in range(3):
        desk.now = DECIDED + day * DAY
        desk.mailed(USERS[10 * day : 10 * day + 10])
    rng = np.random.default_rng(0)
    sales = [
        (int(rng.integers(40)), int(rng.integers(-48, 288)) * HOUR, int(rng.choice([20, 35, -20])))
        for _ in range(400)
    ]
    sales += sales[:40]
    expected = {}
    for user, time, amount in sales:
        if user < 30 and 0 <= time - user // 10 * DAY < 7 * DAY:
            expected[f"u{user}"] = expected.get(f"u{user}", 0) + amount

    used = 0
    for first, last in [(8, 12), (2, 5), (-2, 3), (5, 9), (2, 5), (-2, 12)]:
        rows = [(f"u{u}", at(t), a) for u, t, a in sales if first * DAY <= t < last * DAY]
        counts = send(desk, *rows, (None, at(0), 9), chunk_users=7)["orders"]
        assert sum(counts.values()) == len(rows) + 1
        used += counts["used"]
    assert stored(desk) == expected
    assert (counts["used"], counts["repeated"], counts["no_id"]) == (0, used, 1)

    desk.features.delete("u1")
    send(desk, *rows)
    assert None not in stored(desk, "orders")
    assert stored(desk)[None] == expected["u1"]


@pytest.mark.parametrize(
    ("amounts", "bought"),
    [
        ([30, 20], 1),
        ([1, 1, 0], 1),
        (["no", "yes"], 1),
        ([0], 0),
        ([0.1, 0.2, -0.3], 0),
        ([30, -10], 1),
        ([-80, 30], 1),
    ],
)
def test_yes_is_a_purchase_that_was_kept(light_desk, amounts, bought):
    start(light_desk)
    send(light_desk, *[("u0", at(HOUR * hour), each) for hour, each in enumerate(amounts)])
    assert stored(light_desk) == {"u0": bought}


def test_a_later_export_corrects_an_order_and_a_refund_is_no_correction(light_desk):
    start(light_desk, model=False)
    send(light_desk, ("u0", at(HOUR), 50), ("u0", at(HOUR), 7))
    assert send(light_desk, ("u0", at(HOUR), 40), ("u0", at(HOUR), 7))["orders"]["corrected"] == 1
    send(light_desk, ("u0", at(HOUR), -7))
    assert stored(light_desk) == {"u0": 40}


def test_on_one_date_another_amount_corrects_only_if_the_exports_overlap(light_desk):
    start(light_desk, model=False)
    send(light_desk, ("u0", "2023-11-16", 50), ("u1", "2023-11-16", 10))
    send(light_desk, ("u0", "2023-11-16", 40), ("u1", "2023-11-16", 10))
    send(light_desk, ("u1", "2023-11-16", 15))
    assert stored(light_desk) == {"u0": 40, "u1": 25}


@pytest.mark.parametrize(
    "again",
    [
        "2023-11-16T00:13:20.250+01:00",
        "15.11.2023 23:13",
        "Nov 15, 2023 11:13:20 PM",
        "2023-11-15",
        "2023-11-15 00:00:00",
        "1700090000000",
    ],
)
def test_an_order_is_known_again_however_its_time_is_written(light_desk, again):
    start(light_desk, model=False)
    send(light_desk, ("u0", "2023-11-15 23:13:20", 50))
    assert send(light_desk, (" u0", again, "50.00"))["orders"]["repeated"] == 1
    assert stored(light_desk) == {"u0": 50}


def test_a_date_counts_if_any_of_its_day_is_in_the_window(light_desk):
    start(light_desk, model=False)
    sent = send(light_desk, *[("u0", f"2023-11-{day}", day) for day in (13, 14, 21, 22)])
    assert stored(light_desk) == {"u0": 14 + 21}
    assert "1 orders have a date alone" in sent["notes"][1]


def test_the_right_zone_moves_the_orders_that_were_taken_as_utc(light_desk):
    start(light_desk, model=False)
    rows = [("u0", "2023-11-14 22:30:00", 5), ("u1", "2023-11-15 12:00:00", 7)]
    assert "taken as UTC" in send(light_desk, *rows)["notes"][0]
    assert send(light_desk, *rows, zone="Europe/Berlin")["notes"] == []
    assert stored(light_desk) == {"u1": 7}


def test_shifted_times_are_told_and_free_no_money(light_desk):
    answers = start(light_desk, 600, holdout=0.3, budget=5_000, **ON_CONVERSION)
    buyers = answers.drop_nulls("offer")["user_id"][:60]
    early = [(id, at(-4 * HOUR), 30) for id in buyers]
    with pytest.raises(IdumError, match="No order falls in its user's window: 60 are before"):
        send(light_desk, *early, complete=True)
    assert "recipients ordered far more" in send(light_desk, *early)["notes"][1]
    assert len(send(light_desk, *[(id, at(-HOUR), 30) for id in USERS["user_id"]])["notes"]) == 1
    assert "in the future" in send(light_desk, (buyers[0], at(31 * DAY), 30))["notes"][1]
    assert light_desk.status()["reserved"] == answers["cost"].sum()


def test_a_changed_window_is_counted_again_and_what_was_paid_stays_on_record(desk):
    start(desk, **ON_CONVERSION)
    send(desk, ("u0", at(5 * DAY), 30), ("u1", at(9 * DAY), 30), complete=True)
    assert (stored(desk), desk.status()["spent"]) == ({"u0": 1}, 5)
    desk.update(outcome_window="P10D")
    assert (stored(desk), desk.status()["paid"]) == ({"u0": 1, "u1": 1}, 10)
    desk.update(outcome_window="P6D")
    assert (stored(desk), stored(desk, "reported_cost")) == ({"u0": 1}, {"u1": 5_000_000})
    assert desk.status()["paid"] == 10


def test_a_reconsidered_users_window_starts_again(light_desk):
    desk = light_desk
    start(desk, budget=0)
    desk.update(budget=100)
    assert desk.mailed(USERS[:2], reconsider=True)["new"].all()
    sent = send(desk, ("u0", at(DAY), 9), ("u1", at(31 * DAY), 9), ("u2", at(DAY), 9))
    assert (stored(desk), sent["orders"]["before"]) == ({"u1": 1, "u2": 1}, 1)


def test_the_later_of_a_total_and_orders_stands(light_desk):
    start(light_desk, model=False)
    send(light_desk, ("u0", at(DAY), 20))
    light_desk.report(["u0", "u1"], [99, 99])
    sent = send(light_desk, ("u0", at(2 * DAY), 30), ("u1", at(9 * DAY), 30))
    assert stored(light_desk) == {"u0": 50, "u1": 99}
    assert "1 users had been sent a total" in sent["notes"][0]


def test_discounts_add_up_and_an_export_without_them_leaves_them(light_desk):
    start(light_desk)
    rows = [("u0", at(DAY), 30, 4), ("u0", at(2 * DAY), -9, 1.5), ("u1", at(DAY), 30, None)]
    send(light_desk, *rows, ("u0", at(9 * DAY), 30, 5))
    send(light_desk, *[row[:3] for row in rows])
    assert stored(light_desk, "reported_cost") == {"u0": 2_500_000, "u1": 0}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (("u1", None, 5), '"time", row 3: this is missing'),
        (("u1", at(0), None), '"amount", row 3: this is missing'),
        (("u1", "soon", 5), 'row 3: "soon" is not'),
        (("u1", "45245", 5), 'row 3: "45245" is not a date'),
        (("u1", "03/04/2023 10:00", 5), "day or the month first"),
        (("u1", "2023-11-15 10:00 IST", 5), "one time zone"),
        (("u1", "2023-11-15 25:00", 5), "row 3"),
    ],
)
def test_a_bad_order_is_named_and_nothing_is_stored(light_desk, row, cause):
    start(light_desk)
    with pytest.raises(IdumError, match=cause):
        send(light_desk, ("u0", at(0), 5), ("stranger", None, None), row)
    assert stored(light_desk) == {}


def test_costs_in_totals_replace_each_other_and_need_an_offer(desk):
    start(desk, budget=5, **ON_CONVERSION)
    (recipient,) = stored(desk, "offer")
    sent = desk.report(USERS["user_id"][:3], 1, costs=[4.1] * 3)
    assert sent["cost_without_offer"] == 2
    desk.report([recipient], 1)
    assert stored(desk, "reported_cost") == {recipient: 4_100_000}
    desk.report([recipient], 1, costs=[3])
    assert stored(desk, "reported_cost") == {recipient: 3_000_000}


@pytest.mark.parametrize(
    ("costs", "cause"),
    [
        (["5", "-5", "5"], "0 or more; got -5. Send"),
        (["-5", "-5", "(5.00)"], "Every discount here has a minus sign"),
        (["-", "", "-"], "has no cost at all"),
        (["5", "yes", "no"], 'row 2: "yes" is not an amount'),
        (["5", "5", "SPRING5"], 'row 3: "SPRING5" is not a number'),
        (["500", "500", "500"], "not in cents"),
    ],
)
def test_a_column_that_is_not_the_discounts_is_refused(light_desk, costs, cause):
    start(light_desk, **ON_CONVERSION)
    table = Table(USERS[:3].with_columns(bought=1, off=pl.Series(costs)))
    with pytest.raises(IdumError, match=cause):
        outcomes.record_table(light_desk.ledger, "spring", table, "user_id", "bought", "off")
    assert stored(light_desk) == {}


def test_orders_costs_and_the_list_of_all_over_http(store, tmp_path):
    terms = {"budget": 15, "audience": 3, "holdout": 0, "explore": 0} | ON_CONVERSION
    with service(store, tmp_path) as client:

        def post(*items, **more):
            return client.post("/campaigns/spring/outcomes", json={"outcomes": items, **more})

        assert client.post("/exclusions", json={"ids": ["u2", "a/b"]}).json()["excluded"] == 2
        assert client.delete("/exclusions/a/b").json()["excluded"] == 1
        client.put("/campaigns/spring", json=terms).raise_for_status()
        asked = {"campaign": "spring", "users": as_requested(USERS[:3])}
        assert client.post("/assign", json=asked).json()["new"] == ["u0", "u1"]

        order = {"id": "u0", "outcome": 30, "cost": 2, "time": datetime.now(UTC).isoformat()}
        total = {"id": "u1", "outcome": True, "cost": 3}
        assert post(order, order).json()["orders"]["used"] == 2
        assert post(order).json()["orders"]["repeated"] == 1
        assert (money := post(total).json())["paid"] == 7
        assert money["reserved"] == 3
        assert "every item a time" in post(order, total).text
        assert "0 or more" in post(total | {"cost": -3}).text
        assert "one time zone" in post(order, timezone="Mars").text


def test_the_readout_is_that_of_the_buyers_totals_and_notices_a_missing_hold_out(light_desk):
    desk = light_desk
    answers = start(desk, 600, holdout=0.4, budget=6_000)
    buyers = answers[::2]
    send(desk, *[(id, at(DAY), 30) for id in buyers.drop_nulls("offer")["user_id"]])
    assert desk.readout()["refusal"] == "recipients_only"
    late = [(id, at(8 * DAY), 30) for id in answers["user_id"]]
    send(desk, *[(id, at(DAY), 30) for id in buyers["user_id"]], *late)
    from_orders = desk.readout()
    desk.report(buyers["user_id"], 1)
    assert from_orders["refusal"] is None
    assert from_orders == desk.readout()
