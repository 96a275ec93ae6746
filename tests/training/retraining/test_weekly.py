"""The loop through its commands. One season is run, and each test works on a copy of its folder."""

import json
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import idum as core
from idum.bundle.store import Store
from idum.tables.campaign_logs import History
from idum.tables.export_columns import chance_column
from idum_cli.retraining import retrain_store
from idum_training import train
from idum_training.models.registry import settings_for
from idum_training.pipeline.fitting import FitOptions
from idum_training.retraining import weekly
from idum_training.retraining.campaigns import Campaigns
from idum_training.retraining.first_logs import FirstLogs
from tests.support import seasons
from tests.support.logs import LINEAR

ROLES = {"treatment": "coupon", "control": "none", "outcome": "bought", "id": "user"}
FIRST_USERS, WEEK_USERS = 5_000, 4_000


def users(count, seed):
    x = np.random.default_rng(seed).normal(size=(count, 2))
    return pl.DataFrame({"user": [f"u{i}" for i in range(count)], "a": x[:, 0], "b": x[:, 1]})


def bought(frame, offered, seed, sign=1):
    chance = 0.2 + 0.4 * offered * (sign * frame["a"].to_numpy() > 0)
    return 1 * (np.random.default_rng([seed, 1]).random(len(frame)) < chance)


def log(seed, sign=1):
    frame = users(FIRST_USERS, seed)
    offered = np.random.default_rng([seed, 2]).random(FIRST_USERS) < 0.5
    return frame.with_columns(
        coupon=np.where(offered, "c5", "none"), bought=bought(frame, offered, seed, sign)
    )


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A good model, which is current, and one of a world where the others respond."""
    folder = tmp_path_factory.mktemp("team")
    log(0).write_csv(folder / "first.csv")
    good = train(folder / "first.csv", **ROLES, **LINEAR, store=folder / "models", device="cpu")
    bad = train(log(1, sign=-1), **ROLES, **LINEAR, store=folder / "models", device="cpu")
    return SimpleNamespace(folder=folder, good=good.version, bad=bad.version)


@pytest.fixture
def team(trained, idum, tmp_path, monkeypatch):
    """The folder has been moved whole, so its log is no longer where it was recorded."""
    monkeypatch.setattr("secrets.token_bytes", lambda size=32: bytes(size))
    shutil.copytree(trained.folder, tmp_path, dirs_exist_ok=True)
    away = trained.folder.rename(trained.folder.with_name("away"))

    def run(*arguments):
        result = idum(*arguments)
        assert result.code == 0, result.err
        return json.loads(result.out) if "--json" in arguments else result.out

    def week(name, seed, *terms, report=lambda rows: rows, flags=("--complete",)):
        frame = users(WEEK_USERS, seed)
        frame.with_columns(fresh=pl.col("b") * 2, junk=pl.Series(["12%", "7"] * 2_000)).write_csv(
            "users.csv"
        )
        offer = ("--offer", "c5=5", "--budget", 6_000, "--audience", WEEK_USERS, "--holdout", 0.3)
        run("campaign", "create", name, *offer, *terms)
        run("campaign", "assign", name, "users.csv", "--id", "user", "--out", "offers.csv")
        offered = pl.read_csv("offers.csv")["offer"].is_not_null().to_numpy()
        report(frame.with_columns(bought=bought(frame, offered, seed), offered=offered)).write_csv(
            "sales.csv"
        )
        run(
            "campaign", "outcomes", name, "sales.csv", "--id", "user", "--outcome", "bought", *flags
        )

    yield SimpleNamespace(run=run, week=week, **vars(trained))
    away.rename(trained.folder)


def test_a_week_is_learnt_once_with_all_that_is_known(team, idum, tmp_path, monkeypatch):
    team.week("one", 10)
    team.week("open", 11, flags=())
    team.week("lopsided", 12, "--outcome-window", 0, report=lambda rows: rows.filter("offered"))
    team.run("features", "delete", "u7")
    assert "retrain" in idum("features", "delete", "u4500").err  # In the first log alone.

    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    monkeypatch.setenv("IDUM_STORE", str(tmp_path / "models"))
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(retrain_store, device="cpu") for _ in range(2)]
    idle, done = sorted((run.result() for run in runs), key=lambda result: result["status"])

    assert (done["status"], idle["status"]) == ("promoted", "nothing_new")
    assert done["comparison"]["against"] == done["previous"] == team.good
    assert [(each["name"], each["rows"]) for each in done["logs"]] == [
        ("first.csv", FIRST_USERS - 2),
        ("one", WEEK_USERS - 1),
    ]
    assert "final" in done["left_out"]["open"]
    assert "Only users who got an offer" in done["left_out"]["lopsided"]
    model = core.load()
    assert model.version == done["version"] == done["current"]
    assert {f.name: f.optional for f in model.manifest.features} == {
        "a": False,
        "b": False,
        "fresh": True,
    }
    assert not list(Path().iterdir())

    team.run("models", "rollback")
    assert team.run("retrain", "--json")["status"] == "nothing_new"


def test_a_run_that_is_killed_or_whose_log_has_gone_changes_nothing(team, idum, monkeypatch):
    assert team.run("retrain", "--json")["status"] == "nothing_new"
    assert not Path("idum.db").exists()
    team.week("one", 10)

    def killed(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(weekly, "fit_several", killed)
    for _ in range(2):  # The second does not take the first for done.
        with pytest.raises(KeyboardInterrupt):
            retrain_store()

    Path("first.csv").rename("moved.csv")
    gone = idum("retrain")
    assert (gone.code, "no longer there" in gone.err, "--log NEW_PATH" in gone.err) == (
        2,
        True,
        True,
    )
    with pytest.raises(KeyboardInterrupt):
        retrain_store(logs=["moved.csv"])
    log(5).write_csv("first.csv")
    assert "has changed" in idum("retrain").err
    assert Store(Path("models")).current() == team.good


def test_a_model_that_a_campaign_shows_to_be_worse_is_promoted_only_by_force(team, idum):
    team.week("one", 10)
    refused = idum("models", "promote", team.bad)
    assert (refused.code, "worse than" in refused.err) == (2, True)
    assert Store(Path("models")).current() == team.good
    team.run("models", "promote", team.bad, "--force")
    assert "better than" in team.run("models", "promote", team.good)


def test_an_export_has_every_field_and_its_command_names_the_first_log(team):
    team.week("one", 10)
    command = team.run("campaign", "export", "one", "--out", "one.csv").splitlines()[-1]
    assert shlex.split(command)[:4] == ["idum", "train", "first.csv", "one.csv"]
    assert {"a", "b", "fresh", "junk"} < set(pl.read_csv("one.csv").columns)


def test_campaigns_of_another_outcome_or_with_no_lottery_are_left_out(trained):
    one = seasons.week(1, 500, np.random.default_rng(0))
    certain = one.rows.with_columns(
        pl.col(chance_column("c5")).round(), **{chance_column("c10"): 0.0}
    )
    history = History(
        [
            replace(one, name="spend", outcome_kind="amount"),
            replace(one, name="visits", outcome="visited"),
            replace(one, name="churn", lower_is_better=True),
            replace(one, name="certain", rows=certain),
            one,
        ]
    )
    chosen = Campaigns.of(history, core.load(trained.folder / "models").manifest)
    assert list(chosen.left_out) == ["spend", "visits", "churn", "certain"]
    assert [each.name for each in chosen.logs] == [one.name]


def test_a_first_model_is_made_from_campaigns_alone(tmp_path, monkeypatch):
    linear = FitOptions("gbr", settings_for("gbr", LINEAR["settings"]), 0, "cpu", lambda _: None)
    monkeypatch.setattr(weekly, "_options", lambda *_: linear)
    rng = np.random.default_rng(0)
    few, enough = (History([seasons.week(0, count, rng)]) for count in (12, 2_000))
    assert "too little" in weekly.retrain(lambda: few, store=tmp_path)["detail"]
    assert weekly.retrain(lambda: enough, store=tmp_path)["promoted"]
    manifest = core.load(tmp_path).manifest
    assert (manifest.control, manifest.outcome_kind) == ("none", "binary")
    assert len(manifest.features) == seasons.FEATURES


def test_a_model_whose_log_is_not_on_record_is_not_replaced_on_less_evidence(tmp_path):
    released = Path(__file__).parents[2] / "fixtures" / "release-0.2.0" / "models"
    store = Store(shutil.copytree(released, tmp_path / "models"))
    old = store.open()
    lost = FirstLogs.behind(old, History(), store).lost
    thin = old.manifest.model_copy(update={"version": "thin"}, deep=True)
    for arm in thin.validation["arms"].values():
        del arm["calibration"][1:]
    said = weekly._promote(thin, old.manifest, None, lost, store)
    assert ("less evidence" in said, "retrain --log FILE" in said) == (True, True)
    assert store.current() == old.manifest.version
