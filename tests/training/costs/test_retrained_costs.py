"""`retrain` learns what offers cost from the campaigns that know it."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest

import idum
from idum.tables.campaign_logs import OFFER, OUTCOME, History
from idum.tables.export_columns import DISCOUNT
from idum_training import retrain
from idum_training.models.registry import settings_for
from idum_training.pipeline.fitting import FitOptions
from idum_training.retraining import weekly
from idum_training.retraining.campaigns import Campaigns
from tests.support import seasons


def test_a_cost_alone_is_news_and_only_its_campaign_teaches_it(tmp_path, monkeypatch):
    quick = FitOptions("s-learner", settings_for("s-learner", {"rounds": 2}), 0, "cpu", len)
    monkeypatch.setattr(weekly, "_options", lambda *_: quick)
    rng = np.random.default_rng(0)
    first, second = (seasons.week(number, 3_000, rng) for number in (0, 1))

    def run(*logs):
        return retrain(lambda: History(logs), store=tmp_path)["status"]

    paid = pl.when(pl.col(OFFER) == "c5").then(5 * pl.col(OUTCOME)).alias(DISCOUNT)
    first = replace(first, rows=first.rows.with_columns(paid), costs={})
    assert run(first, second) == "promoted"
    assert run(first, second) == "nothing_new"
    scores = idum.load(tmp_path).score(first.rows)
    assert scores["cost_c5"].mean() == pytest.approx(first.rows[DISCOUNT].mean(), rel=0.1)
    assert "cost_c10" not in scores.columns

    monkeypatch.setattr(weekly, "fit_several", Mock(side_effect=RuntimeError("It would train.")))
    with pytest.raises(RuntimeError, match="It would train"):
        run(replace(first, rows=first.rows.with_columns(paid * 2)), second)


def test_percentages_and_amounts_are_not_sizes_of_one_offer(cost_model):
    week = seasons.week(0, 50, np.random.default_rng(0))
    manifest = cost_model.manifest.model_copy(deep=True)
    manifest.settings["columns"]["amounts"] = {"c5": 5.0}

    def amounts(*logs):
        return Campaigns(logs, {}).roles(manifest).amounts

    assert amounts(week) == seasons.COSTS
    assert amounts(replace(week, costs={})) is None
    assert amounts(replace(week, costs={"c5": 5.0}), replace(week, in_percent=True)) is None
    numbered = [replace(week, costs={"5": 5.0}), replace(week, costs={"9": 9.0}, in_percent=True)]
    assert Campaigns(numbered, {}).roles(None).categorical == ["offer"]
