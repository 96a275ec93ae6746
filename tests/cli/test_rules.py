"""Conditions, limits and percentages in a rule, through each interface."""

import json
from decimal import Decimal

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from idum import IdumError
from idum_cli.options import read_terms
from idum_training import simulate
from tests.support.logs import shop_users
from tests.support.rules import LIMITED, with_fields

ID = "user_id"


@pytest.fixture(scope="module")
def users():
    return with_fields(shop_users(3_000))


def test_every_limit_holds_and_the_reasons_say_what_kept_a_user_out(model, users):
    allocation = model.assign(users, id=ID, **LIMITED)
    rows = users.hstack(allocation.assignments.drop(ID))
    served = rows.drop_nulls("offer")
    assert allocation.spend == 3_000
    assert served.filter(shelf="a")["cost"].sum() == 200
    assert len(served.filter(offer="c10")) <= 30
    assert allocation.limits == [
        {"budget": 200, "where": {"shelf": ("a",)}, "used": 200},
        {"count": 30, "offer": "c10", "used": len(served.filter(offer="c10"))},
    ]
    assert ((rows["reason"] == "ineligible") == (rows["years"] < 18)).all()
    assert rows.filter(reason="limit", shelf="a").height > 0
    assert rows.filter(reason="budget", shelf="b").height > 0
    assert allocation.expected_uplift >= 0.999 * allocation.upper_bound

    backwards = model.assign(users.reverse(), id=ID, terms=LIMITED)
    assert_frame_equal(backwards.assignments.reverse(), allocation.assignments)
    rich = model.assign(users, id=ID, terms=LIMITED, budget=10**6)
    assert "budget" not in rich.assignments["reason"]


def test_min_return_leaves_out_the_offers_that_return_less(model, users):
    rule = {"offers": {"c5": 5}, "budget": 10**6, "value": 200}
    every = model.assign(users, **rule).assignments
    enough = ((200 * every["uplift"] - 5) / 5 >= 1.5).fill_null(False)
    some = model.assign(users, **rule, min_return=1.5).assignments
    assert 0 < enough.sum() < every["offer"].count()
    assert (some["offer"].is_not_null() == enough).all()
    assert set(some.filter(every["offer"].is_not_null() & ~enough)["reason"]) == {"unprofitable"}


def test_a_field_need_only_be_in_one_batch_and_may_be_the_id(model, users, monkeypatch):
    monkeypatch.setattr("idum.tables.Table.batches.__defaults__", (1_000,))
    late = users.with_columns(vip=pl.when(pl.int_range(3_000) == 2_999).then(True))
    for eligible in ({"vip": True}, {ID: [users[ID][-1]]}):
        reasons = model.assign(late, id=ID, top_k=5, eligible=eligible).assignments["reason"]
        assert (reasons != "ineligible").arg_true().to_list() == [2_999]
    with pytest.raises(IdumError, match='"vip", which no user has'):
        model.assign(late[:-1], top_k=5, eligible={"vip": True})


def test_the_command_takes_a_campaigns_file_and_flags_override_it(idum, model, users, tmp_path):
    users.write_csv("users.csv")
    terms = LIMITED | {"budget": 1, "audience": 5_000}
    (tmp_path / "terms.json").write_text(json.dumps(terms), "utf-8-sig")
    command = ["assign", "users.csv", "--out=o.csv", "--id", ID, "--store", model.path.parent]
    command += ["--terms=terms.json", "--budget=3000"]
    assert "Limit 1 (shelf): 200 of 200 spent" in idum(*command).out
    totals = json.loads(idum(*command, "--json").out)
    assert totals["limits"][0] == LIMITED["limits"][0] | {"used": 200}
    expected = model.assign(users, id=ID, **LIMITED).assignments
    assert pl.read_csv("o.csv")["offer"].to_list() == expected["offer"].to_list()

    (tmp_path / "o.csv").unlink()
    (tmp_path / "terms.json").write_text(json.dumps(terms | {"eligible": {"yaers": [1]}}))
    refused = idum(*command)
    assert refused.code == 2
    assert 'Did you mean "years"?' in refused.err
    assert not (tmp_path / "o.csv").exists()


def test_a_percentage_with_no_learnt_cost_says_how_it_was_priced(idum, model, users, tmp_path):
    users.write_csv("users.csv")
    command = ["assign", "users.csv", "--out=o.csv", "--budget=100", "--store", model.path.parent]
    assert "give the offer a max_discount" in idum(*command, "--offer=c10=10%").err
    (tmp_path / "t.json").write_text('{"offers": {"c10": {"percent": 10, "max_discount": 20}}}')
    said = " ".join(idum(*command, "--terms=t.json").out.split())
    assert "at worst" in said
    assert "priced at its max_discount times the chance" in said


def test_only_offers_that_are_charged_later_take_the_learnt_cost(cost_model):
    users = simulate("baskets", 500, draw=1).log
    learnt = cost_model.score(users)["cost_p10"]
    later = cost_model.assign(users, offers={"p10": {"percent": 10}}, budget=100, force=True)
    served = later.assignments["offer"].is_not_null()
    costs = later.assignments["cost"].filter(served).to_list()
    assert costs == pytest.approx(learnt.filter(served).to_list(), abs=2e-6)
    assert 90 < later.spend <= 100
    assert "worst_case_spend" not in later.summary()
    at_once = cost_model.assign(users, offers={"p10": 4}, budget=100, force=True)
    assert set(at_once.assignments["cost"]) == {0, 4}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b'{"budget": 5,}', "not valid JSON.*line 1"),
        (b'{"budget": 5, "budget": 6}', '"budget" twice'),
        (b"[]", "one JSON object"),
        ('{"offers": {"größe": 5}}'.encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_terms_file_that_cannot_be_read_says_why(text, message, tmp_path):
    (path := tmp_path / "terms.json").write_bytes(text)
    with pytest.raises(IdumError, match=message):
        read_terms(path)


def test_a_terms_file_keeps_every_digit(tmp_path):
    (path := tmp_path / "terms.json").write_text('{"budget": 999999999999.999999}')
    assert Decimal(read_terms(path)["budget"]) == Decimal("999999999999.999999")
