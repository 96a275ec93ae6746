"""What the default model's teachers learn, and from which rows."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from idum_training.models.ensemble.stacking import widening_of_mean
from idum_training.models.ensemble.teachers import fit_teachers
from idum_training.models.registry import settings_for
from tests.support.logs import experiment, prepare

SETTINGS = settings_for("idum")


def users(rows, columns=4):
    rng = np.random.default_rng(0)
    return pl.DataFrame(rng.normal(size=(rows, columns)), [f"x{j}" for j in range(columns)]), rng


def taught(frame, relevance=None, **roles):
    """Held-out uplift [rows, arms], in the frame's order."""
    context = prepare(frame, **roles).context(SETTINGS)
    if relevance is not None:
        log = replace(context.log, relevance=relevance[context.log.source_row])
        context = replace(context, log=log)
    outcomes = fit_teachers(context).held_out(context)[np.argsort(context.log.source_row)]
    return outcomes[:, 1:] - outcomes[:, :1]


def test_held_out_predictions_of_pure_noise_do_not_look_like_an_effect():
    """Terms that were chosen on every fold would, among so many columns."""
    frame, rng = users(1_200, 60)
    scores = []
    for _ in range(5):
        t, y = rng.integers(2, size=(2, len(frame)))
        uplift = taught(frame.with_columns(t=t, y=y))[:, 0]
        scores.append(np.corrcoef(uplift, (t - 0.5) * (y - 0.5))[0, 1] * len(t) ** 0.5)
    assert np.mean(scores) < 1


def test_an_effect_of_the_baseline_is_found_though_no_one_feature_shows_it():
    frame, rng = users(12_000, 12)
    appetite = frame.to_numpy().sum(1) / 12**0.5
    effect = 0.2 * np.exp(-2 * appetite**2)
    t = rng.integers(2, size=len(frame))
    y = rng.random(len(t)) < 0.8 / (1 + np.exp(-2 * appetite)) + t * effect
    assert np.corrcoef(taught(frame.with_columns(t=t, y=y))[:, 0], effect)[0, 1] > 0.8


def test_eight_sizes_give_each_user_a_rising_curve():
    frame, rng = users(14_000)
    size = rng.integers(9, size=len(frame))
    keen = frame["x0"].to_numpy() > 0
    truth = np.outer(0.05 + 0.25 * keen, 1 - np.exp(-np.arange(9) / 5))
    y = rng.random(len(size)) < 0.15 + truth[np.arange(len(size)), size]
    uplift = taught(frame.with_columns(t=size, y=y))
    assert (np.diff(uplift[keen]) > 0).all(1).mean() > 0.9
    assert np.sqrt(np.mean((uplift - truth[:, 1:]) ** 2)) < 0.035


def test_unrelated_arms_keep_their_own_responders():
    frame, rng = users(9_000)
    arm = rng.integers(3, size=len(frame))
    truth = 0.25 * (frame.to_numpy()[:, :2] > 0)
    y = rng.random(len(arm)) < 0.2 + np.choose(arm, [0, *truth.T])
    labels = np.array(["none", "mail", "push"])[arm]
    uplift = taught(frame.with_columns(t=labels, y=y), control="none")
    for predicted, true in zip(uplift.T, truth.T, strict=True):
        assert np.corrcoef(predicted, true)[0, 1] > 0.85


def test_an_arm_that_went_to_the_best_users_does_not_pass_for_the_strongest():
    """As in a campaign: one arm is tried on a few of all users, and the other is targeted."""
    frame, rng = users(20_000)
    response = 0.3 / (1 + np.exp(2 - 2 * frame.to_numpy().sum(1) / 2))
    best = response > np.quantile(response, 0.7)
    chances = np.column_stack([np.where(best, 0.25, 0.9), np.where(best, 0.7, 0.05)])
    arm = (rng.random((len(best), 1)) > chances.cumsum(1)).sum(1)
    y = rng.random(len(arm)) < 0.05 + response * np.array([0, 1, 1.5])[arm]
    log = frame.with_columns(t=np.array(["none", "mail", "push"])[arm], y=y)
    teachers = fit_teachers(prepare(log, control="none").context(SETTINGS))
    mail, push = np.mean([member.strength for member in teachers.members], 0)
    assert push / mail == pytest.approx(1.5, abs=0.35)


@pytest.mark.parametrize("direction", [1, -1])
def test_an_effect_on_a_few_users_is_drawn_closer_through_the_hinge(direction):
    frame, rng = users(12_000, 6)
    response = direction * 0.2 * (frame.to_numpy().sum(1) / 6**0.5 - 0.3).clip(0, 2)
    size = rng.integers(3, size=len(frame))
    y = rng.random(len(size)) < 0.5 - 0.4 * direction + response * np.array([0, 1, 1.5])[size]
    context = prepare(frame.with_columns(t=size, y=y)).context(SETTINGS)
    member = fit_teachers(context).members[0]
    taught_by = member.teach(context.log.x, context.inputs.of(context.log.x)).responses
    plain, hinged, _ = np.corrcoef(response[context.log.source_row], taught_by.T)[0, 1:]
    assert 1 - hinged < 0.95 * (1 - plain)


def test_rows_that_are_no_longer_relevant_do_not_teach_the_effect():
    old = experiment(4_000, seed=1).with_columns(-pl.col("a"))
    frame = pl.concat([old, experiment(4_000, seed=2)])
    uplift = taught(frame, relevance=np.repeat([0.01, 1.0], 4_000))[:, 0]
    a = frame["a"].to_numpy()
    assert uplift[a > 0.3].mean() - uplift[a < -0.3].mean() == pytest.approx(0.3, abs=0.08)


@pytest.mark.parametrize(("multiplies", "low", "high"), [(False, 0, 0.35), (True, 0.65, 1)])
def test_the_log_says_whether_an_effect_adds_or_multiplies(multiplies, low, high):
    frame, rng = users(15_000)
    t = rng.integers(2, size=len(frame))
    log_odds = -3 + 1.3 * frame["x0"].to_numpy()
    chance = expit(log_odds + t) if multiplies else expit(log_odds) + 0.06 * t
    context = prepare(frame.with_columns(t=t, y=rng.random(len(t)) < chance)).context(SETTINGS)
    assert all(low <= member.power <= high for member in fit_teachers(context).members)


def test_a_mean_of_calibrated_members_is_widened_until_it_is_calibrated_too():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=50_000)
    members = (truth + rng.normal(0, 0.6, (4, len(truth)))) / 1.36
    widening = widening_of_mean(members, np.full(4, 0.25), np.ones(len(truth)))
    assert np.polyfit(widening * members.mean(0), truth, 1)[0] == pytest.approx(1, abs=0.01)
    assert widening > 1.2


def test_a_small_log_of_smooth_amounts_is_learnt_closely():
    frame, rng = users(400)
    x = frame.to_numpy()
    t = rng.random(len(x)) < 0.3
    under_control = np.exp(x @ [0.5, 0.4, 0.3, 0])
    effect = 4 + x[:, 0] - under_control
    y = under_control + t * effect + rng.normal(0, 0.3, len(x))
    errors = taught(frame.with_columns(t=t, y=y))[:, 0] - effect
    assert errors.std() < 0.45 * effect.std()


def test_a_few_huge_orders_do_not_make_an_effect():
    frame, rng = users(6_000)
    t = rng.integers(2, size=len(frame))
    keen = frame["x0"].to_numpy() > 0
    y = (rng.random(len(t)) < 0.1 + 0.15 * t * keen) * rng.lognormal(3, 0.5, len(t))
    y[np.flatnonzero((t == 1) & ~keen)[:2]] = 2_000
    uplift = taught(frame.with_columns(t=t, y=y))[:, 0]
    assert keen[uplift > np.median(uplift)].mean() > 0.85
