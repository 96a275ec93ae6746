"""A trained model's verdict reaches the money, by every way in."""

import json

import numpy as np
import polars as pl
import pytest

from idum import IdumError
from idum_service.api.media_types import ARROW
from idum_training import evaluate, train
from tests.support.logs import QUICK, experiment
from tests.support.servers import service

USERS = experiment(10_000, seed=9).select("a", "b").with_row_index("id")
ASSIGN = ["assign", "users.csv", "--out=offers.csv", "--offer=1=5", "--budget=5000"]
PLAN = ["campaign", "plan", "--offer=1=5", "--audience=10000", "--value=80"]


def with_constant_effect(effect, rows, folder):
    log = experiment(rows, effect=0)
    chance = 0.2 + 0.1 * (log["b"] > 0) + effect * log["t"]
    log = log.with_columns(y=np.random.default_rng(1).random(rows) < chance.to_numpy())
    return train(log, treatment="t", outcome="y", model="t-learner", settings=QUICK, store=folder)


@pytest.fixture(scope="module")
def useless(tmp_path_factory):
    model = with_constant_effect(0, 3_000, tmp_path_factory.mktemp("useless"))
    assert model.manifest.validation["verdict"] == "no_effect"
    return model


@pytest.fixture(autouse=True)
def users_file(tmp_path):
    USERS.write_csv(tmp_path / "users.csv")


def test_the_command_and_python_refuse_no_effect_unless_forced(idum, useless, tmp_path):
    store = f"--store={useless.path.parent}"
    refused = idum(*ASSIGN, store)
    assert (refused.code, "no_effect" in refused.err, "--force" in refused.err) == (2, True, True)
    assert not (tmp_path / "offers.csv").exists()
    with pytest.raises(IdumError, match="force=True"):
        useless.assign(USERS, top_k=5)

    forced = json.loads(idum(*ASSIGN, store, "--force", "--json").out)
    total = forced["incremental"]
    assert (forced["spend"], forced["expected_uplift"]) == (5_000, 0)
    assert total["low"] < 0 < total["high"]
    assert f"({total['low']:.1f} to {total['high']:.1f})" in idum(*ASSIGN, store, "--force").out
    assert useless.assign(USERS, offers={"1": 5}, budget=5_000, force=True).incremental == total


def test_the_service_refuses_no_effect_unless_forced(useless, tmp_path):
    users = [{"id": row.pop("id"), "features": row} for row in USERS[:500].to_dicts()]
    stream = USERS[:500].write_ipc_stream(None).getvalue()

    def ask(**more):
        rule = {"offers": {"1": {"cost": 5}}, "budget": 100, **more}
        query, headers = {"rule": json.dumps(rule)}, {"content-type": ARROW}
        return (
            client.post("/assign", json={"users": users, **rule}),
            client.post("/assign", content=stream, params=query, headers=headers),
        )

    with service(useless.path.parent, tmp_path) as client:
        for answer in (*ask(), *ask(force=False)):
            assert (answer.status_code, "no_effect" in answer.json()["detail"]) == (422, True)
        as_json, as_arrow = ask(force=True)
    for summary in (as_json.json(), json.loads(as_arrow.headers["Idum-Summary"])):
        assert (summary["spend"], summary["expected_uplift"]) == (100, 0)
        assert summary["incremental"]["low"] < 0 < summary["incremental"]["high"]


def test_a_campaign_on_no_effect_only_explores_as_its_plan_says(idum, useless, tmp_path):
    store, terms = f"--store={useless.path.parent}", [*PLAN[2:], "--budget=50000"]
    plan = json.loads(idum(*PLAN[:2], *terms, store, "--json").out)
    assert plan["peak"] is None
    assert 0 < plan["at_budget"]["paid"] < 0.15 * 50_000
    assert idum("campaign", "create", "c", *terms, store).code == 0
    idum("campaign", "assign", "c", "users.csv", "--id=id", "--out=offers.csv", store)
    offered = pl.read_csv(tmp_path / "offers.csv").drop_nulls("offer")
    assert set(offered["reason"]) == {"explore"}


def test_a_policy_of_a_model_with_no_effect_can_still_be_evaluated(useless):
    policy = evaluate(experiment(2_000, 5, effect=0), useless, top_k=100)["policy"]
    assert policy["offers"] == 100


def test_an_effect_worth_less_than_its_cost_is_not_bought_or_called_best(idum, tmp_path):
    model = with_constant_effect(0.05, 12_000, tmp_path / "models")
    assert model.manifest.validation["verdict"] == "same_offer"
    assert (80 * model.score(USERS)["uplift_1"] > 5).sum() > 100
    assert json.loads(idum(*ASSIGN, "--value=80", "--json").out)["spend"] < 250
    assert json.loads(idum(*PLAN, "--json").out)["peak"] is None
    assert "(best" not in idum(*PLAN).out


def campaign_offers(idum, tmp_path, value):
    assert idum("campaign", "create", "c", *PLAN[2:], "--budget=50000", value).code == 0
    idum("campaign", "assign", "c", "users.csv", "--id=id", "--out=offers.csv")
    return pl.read_csv(tmp_path / "offers.csv")


def test_a_campaign_does_not_explore_an_effect_that_is_well_known_not_to_pay(idum, tmp_path):
    with_constant_effect(0.05, 12_000, tmp_path / "models")
    assert campaign_offers(idum, tmp_path, "--value=80")["offer"].count() < 300


def test_a_small_log_whose_offer_does_not_pay_on_average_is_not_the_last_word(idum, tmp_path):
    train(experiment(700, effect=0.2), treatment="t", outcome="y", store=tmp_path / "models")
    offered = campaign_offers(idum, tmp_path, "--value=30").join(USERS, on="id").drop_nulls("offer")
    assert len(offered) > 500
    assert (offered["a"] > 0).mean() > 0.7
