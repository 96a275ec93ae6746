"""Which terms and rows the default model's regression goes by."""

from dataclasses import replace

import numpy as np
import polars as pl
import torch

from idum_training.models.ensemble.adjusters import adjusters_for
from idum_training.models.ensemble.baseline import Baseline
from idum_training.models.ensemble.contrasts import Doses
from idum_training.models.ensemble.evidence import Evidence
from idum_training.models.ensemble.regression import Users, fit_regression
from idum_training.models.ensemble.rules import find_rules, meeting
from idum_training.models.ensemble.terms import Layout
from idum_training.models.registry import settings_for
from tests.support.logs import prepare


def slopes_after_a_move(old_slope):
    """The effect's slopes on two features, truly 0.1 and 0, in a late log with few controls.

    In an earlier log, which has faded, the baseline has `old_slope` on the second.
    """
    rng = np.random.default_rng(0)
    x = rng.normal(size=(16_000, 2))
    late = np.arange(len(x)) >= 12_000
    chance = np.where(late, 0.97, 0.05)
    t = rng.random(len(x)) < chance
    y = np.where(late, 0.1 * x[:, 0] * t, old_slope * x[:, 1]) + rng.normal(0, 0.5, len(x))
    y += 0.1 * x[:, 0]  # Only controls can tell this slope from the effect's.
    frame = pl.DataFrame(x, ["a", "b"]).with_columns(t=t, y=y, p=chance)
    context = prepare(frame, propensity="p").context(settings_for("idum"))
    order = context.log.source_row
    evidence = replace(Evidence.of(context), relevance=np.where(late, 1.0, 0.001)[order])
    layout = Layout.of(context.inputs, evidence.columns)
    baseline = Baseline.fit(evidence, layout)
    predicted = baseline(evidence.columns)
    users = Users.of(evidence.columns, predicted, baseline, 0.5)
    adjusters = adjusters_for(evidence, predicted, 0 * predicted, baseline.importance)
    doses = Doses.of(context.log.arms)
    regression = fit_regression(evidence, users, adjusters, baseline, layout, doses)
    effect = regression.components(users) @ regression.contrasts[0]
    return np.linalg.lstsq(x[order], effect - effect.mean())[0]


def test_the_controls_of_a_faded_log_still_teach_the_baseline():
    assert abs(slopes_after_a_move(0)[0] - 0.1) < 0.03


def test_a_baseline_that_moved_with_the_effect_does_not_pass_for_an_effect():
    assert abs(slopes_after_a_move(-0.3)[1]) < 0.08


def test_a_rule_on_a_few_users_needs_more_than_a_few_lucky_buyers():
    rng = np.random.default_rng(0)
    columns = torch.tensor(rng.normal(size=(60_000, 2))).float()
    corner = np.flatnonzero(columns[:, 0] > 2.6)

    def finds_the_corner(buyers):
        y = rng.random(len(columns)) < 0.005
        y[corner[:buyers]] = True
        rules = find_rules(columns, torch.tensor(y - y.mean()).float(), torch.ones(len(y)), 1)
        return any(meeting(rule, columns.numpy().T).mean() < 0.01 for rule in rules)

    assert not finds_the_corner(12)  # Where 1.4 are expected: a plain score test gives 80.
    assert finds_the_corner(40)
