import json
import subprocess
import sys

import polars as pl
import pytest

from idum_training import simulate
from tests.support.logs import SHOP_FLAGS, shop_users


@pytest.fixture
def users(tmp_path):
    frame = shop_users(300)
    frame.write_csv(tmp_path / "users.csv")
    return frame


def test_from_a_simulated_log_to_a_promoted_model(idum):
    assert idum("simulate", "--users", 3_000, "--out", "log.csv.gz").code == 0
    train = (
        "train",
        "log.csv.gz",
        *SHOP_FLAGS,
        "--ignore",
        "week,region",
        "--model",
        "tarnet",
        "--set",
        "rounds=2",
    )
    assert "It is current" in idum(*train).out
    second = json.loads(idum(*train, "--json").out)
    assert second["current"] is False

    def current():
        return [row["current"] for row in json.loads(idum("models", "list", "--json").out)]

    assert current() == [True, False]
    idum("models", "promote", second["version"])
    assert current() == [False, True]
    idum("models", "rollback")
    assert current() == [True, False]


def test_score_finds_columns_by_name_and_keeps_the_order(idum, users, store, model, tmp_path):
    users.select(*reversed(users.columns), extra=1).write_parquet(tmp_path / "users.parquet")
    assert (
        idum(
            "score", "users.parquet", "--out", "out.parquet", "--id", "user_id", "--store", store
        ).code
        == 0
    )
    written = pl.read_parquet(tmp_path / "out.parquet")
    assert written.columns == ["user_id", "baseline", "uplift_c10", "uplift_c5", "ood"]
    assert written.equals(model.score(users.to_pandas(), id="user_id"))


def test_assign_spends_the_budget(idum, users, store, tmp_path):
    flags = (
        "--offer",
        "c5=5",
        "--offer",
        "c10=10",
        "--budget",
        "102.5",
        "--id",
        "user_id",
        "--store",
        store,
    )
    assert (
        json.loads(idum("assign", "users.csv", "--out", "out.csv", *flags, "--json").out)["spend"]
        == 100
    )
    written = pl.read_csv(tmp_path / "out.csv")
    assert (written["cost"].sum(), written["user_id"].to_list()) == (
        100,
        users["user_id"].to_list(),
    )
    assert (
        "at worst"
        in idum(
            "assign", "users.csv", "--out", "out.csv", "--offer", "c5=5:on_conversion", *flags[4:]
        ).out
    )


def test_evaluate_and_compare_print_a_verdict(idum, store, tmp_path):
    simulate("shop", 10_000, draw=2).log.write_csv(tmp_path / "later.csv")
    result = idum("evaluate", "later.csv", "--store", store, "--offer", "c5=5", "--budget", 5_000)
    assert all(
        part in result.out
        for part in ("Targeting pays", "Qini (causalml)", "1,000 offers", "stability error")
    )
    result = idum("compare", "later.csv", *SHOP_FLAGS, "--models", "tarnet,s-learner")
    assert all(part in result.out for part in ("tarnet", "s-learner", "paired"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("score absent.csv --out o.csv", "No such file"),
        ("score users.csv --out o.json", "should end in"),
        ("score users.csv --out users.csv", "is the input"),
        ("score users.csv --out o.csv --id usr_id", 'Did you mean "user_id"'),
        ("score users.csv --out o.csv --version 9", "no version"),
        ("assign users.csv --out o.csv --offer c5 --budget 5", "ARM=COST"),
        ("assign users.csv --out o.csv --offer c5=5 --budget nan", "budget"),
        ("assign users.csv --out o.csv --offer c5=5", "budget, top_k"),
        ("train users.csv --treatment channel --outcome orders", '"app", "store" and "web"'),
        ("train users.csv --treatment channel --outcome orders --model forest", "no model"),
        ("train users.csv --treatment channel --outcome orders --set hidden=0", "hidden"),
        ("train users.csv --treatment channel --outcome orders --model teed", "--target"),
    ],
)
def test_a_mistake_is_one_message_and_exit_code_2(idum, users, store, tmp_path, arguments, cause):
    result = idum(*arguments.split(), "--store", store)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert cause in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["users.csv"]


def test_help_loads_no_heavy_library():
    code = (
        "import sys, idum_cli.main; print({'numpy', 'polars', 'pydantic', "
        "'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
