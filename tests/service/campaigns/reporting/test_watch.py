"""A campaign pauses on sound evidence of harm or loss, and on nothing less."""

import json

import numpy as np
import polars as pl
import pytest

from idum.bundle.store import Store
from idum_service.campaigns import lifecycle
from idum_service.campaigns.reporting import watch
from idum_service.campaigns.reporting.effect_report import effects, with_effect
from idum_training import simulate

DAY = 86_400
SHOP = simulate("shop", 15_000, draw=6)
USERS = SHOP.log.drop("week", "coupon", "bought")
MAILING = 3_000
TERMS = {"offers": {"c5": {"cost": 5}}, "budget": 25_000, "audience": 15_000, "holdout": 0.4}
OFFERED = pl.col("offer").is_not_null()


def mail(desk, number, effect):
    """One mailing, with whether each user will have bought, and their `luck` in arriving early."""
    desk.now += 1
    rows = desk.mailed(USERS.slice(number * MAILING, MAILING)).join(SHOP.truth, "user_id")
    draw, luck = map(pl.Series, np.random.default_rng(number).random((2, MAILING)))
    return rows.with_columns(
        luck=luck,
        anyway=draw < pl.col("baseline"),
        bought=draw < pl.col("baseline") + effect * OFFERED,
    )


def send(desk, rows, **more):
    desk.report(rows["user_id"], rows["bought"], **more)
    watch.look(desk.ledger, "spring")
    return desk.status()["paused"]


def effect_of(desk):
    return effects(desk.ledger.all(), desk.now)


def test_harm_pauses_it_and_only_new_evidence_pauses_it_again(desk):
    desk.put(**TERMS)
    first = mail(desk, 0, -0.1)
    assert send(desk, first) == "harm"
    status = desk.status()
    assert status["paused_because"][0].startswith("Its offers do harm: ")
    assert status["paused_because"][0] in status["notes"][0]
    assert set(desk.reasons(USERS[-5:])) == {"paused"}

    lifecycle.set_paused(desk.ledger, "spring", False)
    assert send(desk, first) is None
    assert send(desk, mail(desk, 1, 0.0)) is None
    assert send(desk, mail(desk, 2, -0.1)) or send(desk, mail(desk, 3, -0.1)) == "harm"


def test_harm_that_shows_during_a_pause_by_request_outlasts_that_pause(light_desk):
    light_desk.put(**TERMS)
    rows = mail(light_desk, 0, -0.1)
    lifecycle.set_paused(light_desk.ledger, "spring", True)
    assert send(light_desk, rows) == "by_request"
    assert lifecycle.set_paused(light_desk.ledger, "spring", False).state.paused == "harm"
    assert lifecycle.set_paused(light_desk.ledger, "spring", False).state.paused is None


@pytest.mark.parametrize(
    ("terms", "paused", "status"),
    [
        ({"value": 60}, "loss", "loss"),
        ({"value": 60, "pause_on_harm": False}, None, "loss"),
        ({}, None, "weaker"),
    ],
)
def test_an_effect_that_has_died_loses_money_with_windows_open(light_desk, terms, paused, status):
    light_desk.put(**TERMS)
    rows = pl.concat(mail(light_desk, number, 0.0) for number in range(3))
    light_desk.update(**terms)
    with light_desk.ledger.database.writing() as connection:
        connection.exec_driver_sql("UPDATE decisions SET uplift = 0.2 WHERE offer IS NOT NULL")
    assert send(light_desk, rows.filter("bought")) == paused
    found = effect_of(light_desk)["campaigns"]["spring"]
    assert (found["status"], found["offers"]) == (status, rows["offer"].count())
    assert found["realised"]["low"] < 0 < found["realised"]["high"] < found["predicted"]
    assert found["predicted"] == pytest.approx(0.2)


def test_outcomes_that_are_incomplete_do_not_pause_a_sound_campaign(light_desk):
    desk = light_desk
    desk.put(**TERMS)
    rows = pl.concat(mail(desk, n, 0.1).with_columns(mailing=n) for n in range(4))
    desk.update(value=60)
    bought, luck, is_first = pl.col("bought"), pl.col("luck"), pl.col("mailing") == 0
    could_get_one = pl.col("user_id").is_in(
        desk.exported(True).filter(pl.col("idum_chance_c5") > 0.2)["user_id"].implode()
    )
    so_far = {
        "a few days of every window": rows.filter(bought, luck < 0.3),
        "the same, with zeros": rows.with_columns(bought=bought & (luck < 0.3)),
        "only sales that came anyway": rows.with_columns(bought=pl.col("anyway") & (luck < 0.5)),
        "no recipient": rows.filter(bought, ~OFFERED),
        "no recipient of the later mailings": rows.filter(bought, is_first | ~OFFERED),
        "the same, with zeros too": rows.filter(is_first | ~OFFERED),
        "the first mailing alone": rows.filter(bought, is_first),
        "few of the users who could get an offer": rows.filter(
            bought, ~could_get_one | (luck < 0.3)
        ),
    }
    for days in (0, 7):
        desk.now += days * DAY
        for case, sent in so_far.items():
            if days and "anyway" in case:  # In a closed window, that is a loss.
                continue
            with desk.ledger.database.writing() as connection:
                connection.exec_driver_sql("UPDATE decisions SET outcome = NULL")
            assert send(desk, sent) is None, case
            assert days or desk.readout()["verdict"] != "harm", case


def test_the_word_that_all_is_in_makes_the_whole_cost_due(light_desk):
    light_desk.put(**TERMS)
    rows = pl.concat(mail(light_desk, number, 0.0) for number in range(2))
    light_desk.update(value=60)
    slump = rows.filter("bought", pl.col("luck") < 0.3)
    assert send(light_desk, slump, complete=True) is None
    assert light_desk.readout()["detail"].startswith("The campaign has not earned back")
    light_desk.now += 7 * DAY
    assert send(light_desk, slump, complete=True) == "loss"


def test_a_good_start_does_not_hide_a_reversal(light_desk):
    light_desk.put(**TERMS)
    assert [send(light_desk, mail(light_desk, number, 0.25)) for number in (0, 1)] == [None] * 2
    assert effect_of(light_desk)["status"] == "consistent"
    assert send(light_desk, mail(light_desk, 2, -0.1)) == "harm"
    assert light_desk.readout()["verdict"] == "gain"


def test_where_lower_is_better_a_rise_is_the_harm(light_desk):
    (path,) = light_desk.store.root.glob("*/manifest.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"lower_is_better": True}))
    light_desk.put(**TERMS)
    assert send(light_desk, mail(light_desk, 0, -0.1)) is None
    assert send(light_desk, mail(light_desk, 1, 0.2)) == "harm"


def test_with_no_model_harm_pauses_at_once_and_loss_once_windows_close(light_desk, tmp_path):
    desk = light_desk
    desk.store = Store(tmp_path / "empty")
    desk.put(**TERMS | {"holdout": 0, "value": 60})
    rows = mail(desk, 0, 0.0)
    assert send(desk, rows) is None
    desk.now += 7 * DAY
    assert send(desk, rows) == "loss"
    result = desk.readout()
    assert (result["verdict"], result["outcome_verdict"]) == ("harm", "no_effect")
    assert result["predicted"] is effect_of(desk)["predicted"] is None
    lifecycle.set_paused(desk.ledger, "spring", False)
    assert send(desk, mail(desk, 1, -0.1).filter("bought")) == "harm"


def test_decisions_with_no_baseline_or_intended_offer_are_judged_too(light_desk):
    light_desk.put(**TERMS)
    rows = mail(light_desk, 0, -0.1)
    with light_desk.ledger.database.writing() as connection:
        connection.exec_driver_sql("UPDATE decisions SET baseline = NULL, intended = NULL")
    assert send(light_desk, rows.with_columns(bought=True)) is None
    assert light_desk.readout()["verdict"] == "no_effect"
    assert send(light_desk, rows) == "harm"
    assert light_desk.readout()["verdict"] == "harm"


def test_drift_is_not_stable_until_the_model_is_newer_than_the_harm(light_desk):
    desk = light_desk
    desk.put(**TERMS)
    send(desk, mail(desk, 0, -0.1))
    manifest = desk.store.open().manifest

    def status(version, made_in):
        created = manifest.created.fromtimestamp(desk.now + made_in)
        model = manifest.model_copy(update={"version": version, "created": created})
        return with_effect({"status": "stable"}, model, desk.ledger.all(), desk.now)["status"]

    assert status(manifest.version, 1) == status("earlier", -1) == "drifted"
    assert status("later", 1) == "stable"
    desk.now += 28 * DAY
    assert (status(manifest.version, 1), effect_of(desk)["campaigns"]) == ("stable", {})


def test_a_few_outcomes_wait_for_the_background_and_a_stream_for_its_end(light_desk):
    desk = light_desk
    desk.put(**TERMS)
    rows = mail(desk, 0, -0.1).filter("bought").sort("luck")
    desk.report(rows["user_id"][:10], 1)
    watch.look_if_quick(desk.ledger, "spring", 10)
    assert effect_of(desk)["campaigns"]["spring"]["status"] == "insufficient_data"

    desk.now += 200
    watcher = watch.Watcher(desk.ledger)
    for piece in rows[10:].iter_slices(200):
        desk.report(piece["user_id"], 1)
        watcher.catch_up()
    desk.report(rows["user_id"][:1], 1)
    watcher.catch_up()
    assert desk.status()["paused"] is None
    watcher.catch_up()
    assert desk.status()["paused"] == "harm"


def test_the_commands_pause_it_say_why_and_show_the_effect(shell, idum):
    shell("create", "spring", "--offer=c5=5", "--budget=5000", "--audience=3000", "--holdout=0.4")
    USERS[:MAILING].write_csv("users.csv")
    shell("assign", "spring", "users.csv", "--id=user_id", "--out=offers.csv")
    assert "No campaign has had outcomes" in idum("drift").out
    bought = pl.int_range(pl.len()) % pl.when(OFFERED).then(20).otherwise(4) == 0
    pl.read_csv("offers.csv").with_columns(bought=bought).write_csv("sales.csv")
    said = shell("outcomes", "spring", "sales.csv", "--id=user_id", "--outcome=bought")
    assert "paused (harm)" in said
    assert "Its offers do harm" in said
    said = shell("outcomes", "spring", "sales.csv", "--id=user_id", "--outcome=bought", "--json")
    assert said["paused"] == "harm"
    assert idum("drift").out.splitlines()[1].split()[:2] == ["spring", "harm"]
    found = json.loads(idum("drift", "users.csv", "--json").out)
    assert (found["status"], found["effect"]["status"]) == ("drifted", "harm")
