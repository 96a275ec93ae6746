"""A size that the log never tried, through every way of scoring and spending."""

import json

import pytest

from idum_training import simulate, train
from tests.support.logs import SHOP, as_requested, shop_users
from tests.support.servers import service

USERS = shop_users(300)
C7 = {"offers": {"c7": {"cost": 7}}, "budget": 140}


@pytest.fixture(scope="module")
def sized(tmp_path_factory):
    return train(
        simulate("shop", 12_000).log,
        **SHOP,
        amounts={"c5": 5, "c7": 7, "c10": 10},
        ignore=["week", "region"],
        model="gbr",
        settings={"global_balance": False},
        store=tmp_path_factory.mktemp("sized"),
        device="cpu",
    )


@pytest.fixture(scope="module")
def client(sized, tmp_path_factory):
    with service(sized.path.parent, tmp_path_factory.mktemp("service")) as running:
        yield running


def test_it_is_scored_between_its_neighbours_alike_in_python_and_over_http(sized, client):
    scores = sized.score(USERS)
    c5, c7, c10 = (scores[f"uplift_{arm}"] for arm in ("c5", "c7", "c10"))
    assert ((c7 - c5) * (c7 - c10) <= 0).all()
    results = client.post("/uplift", json={"users": as_requested(USERS)}).json()["results"]
    assert [result["uplift"]["c7"] for result in results] == pytest.approx(c7.to_list())


def test_it_is_assigned(client):
    answer = client.post("/assign", json={"users": as_requested(USERS), **C7}).json()
    assert [row["offer"] for row in answer["assignments"]].count("c7") == 20


def test_it_is_planned(sized, idum):
    flags = ["--offer", "c7=7", "--audience", 1_000, "--budget", 700, "--json"]
    plan = json.loads(idum("campaign", "plan", "--store", sized.path.parent, *flags).out)
    assert plan["at_budget"]["incremental"]["estimate"] > 0


def test_a_campaign_spends_on_it(client):
    terms = C7 | {"audience": len(USERS), "explore": 0}
    assert client.put("/campaigns/between", json=terms).is_success
    request = {"campaign": "between", "users": as_requested(USERS)}
    answer = client.post("/assign", json=request).json()
    assert "c7" in [row["offer"] for row in answer["assignments"] if row["reason"] == "selected"]
