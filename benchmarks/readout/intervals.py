"""The width and the coverage of a final readout, and the false verdicts of a provisional one."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.readout.trials import COSTS, Design, Trial, no_effect
from idum.bundle.manifest import Manifest
from idum.metrics.intervals import NORMAL_95, Interval
from idum_service.campaigns.reporting.comparison import compare
from idum_service.campaigns.reporting.holdout_size import holdout_needed

DAYS = 28
WINDOW_DAYS = 7


class Final(NamedTuple):
    over_plain: float
    """The mean width, over that of the difference of the two groups' means."""
    coverage: float
    least_coverage_of_an_offer: float


def final(design: Design, runs: int) -> Final:
    rng = np.random.default_rng(0)
    widths = []
    covered = []
    for _ in range(runs):
        trial = design.trial(rng)
        parts = [trial.sums()]
        whole = compare(parts).interval()
        widths.append([whole["high"] - whole["low"], _plain_width(trial)])
        gains = [compare(parts, offer) for offer in range(len(COSTS))]
        each = [
            _covers(gain.interval(), trial.effect[trial.offer == offer].sum())
            if gain.is_measured
            else np.nan
            for offer, gain in enumerate(gains)
        ]
        covered.append([_covers(whole, trial.effect.sum()), *each])
    ours, plain = np.mean(widths, 0)
    coverage, *of_offers = np.ma.masked_invalid(covered).mean(0).compressed()
    return Final(ours / plain, coverage, min(of_offers))


def over_cuped(design: Design, runs: int) -> float:
    """The mean width over that of tea-tasting's CUPED, with the same baseline as its covariate."""
    import tea_tasting

    rng = np.random.default_rng(0)
    experiment = tea_tasting.Experiment(y=tea_tasting.Mean("y", "baseline"))
    widths = []
    for _ in range(runs):
        trial = design.trial(rng)
        columns = {"variant": 1 - trial.held, "y": trial.y, "baseline": design.baseline}
        theirs = experiment.analyze(pl.DataFrame(columns))["y"]
        each = theirs.effect_size_ci_upper - theirs.effect_size_ci_lower
        ours = compare([trial.sums()]).interval()
        widths.append([ours["high"] - ours["low"], each * (~trial.held).sum()])
    return np.divide(*np.mean(widths, 0))


def false_verdicts(design: Design, runs: int) -> tuple[float, float]:
    """The share of campaigns with no effect that ever show one, over daily looks.

    Users come evenly, and buy on any day of their window. The first figure is for the provisional
    interval, and the second for the final one, were it read each day.
    """
    rng = np.random.default_rng(0)
    design = design.with_effect(no_effect)
    daily = len(design.rates) // DAYS
    decided = np.arange(len(design.rates)) // daily
    shown = np.zeros((runs, 2), bool)
    for run in range(runs):
        trial = design.trial(rng)
        bought = decided + rng.integers(WINDOW_DAYS, size=len(decided))
        closed = trial.sums(slice(0))
        for day in range(DAYS):
            first_open = daily * max(0, day + 1 - WINDOW_DAYS)
            closed += trial.sums(slice(max(0, first_open - daily), first_open))
            gain = compare(
                [closed, trial.sums(slice(first_open, daily * (day + 1)), bought <= day)]
            )
            if gain.is_measured:
                shown[run] |= [not _covers(each, 0) for each in (gain.sequence(), gain.interval())]
    provisional, fixed = shown.mean(0)
    return provisional, fixed


def power(design: Design, manifest: Manifest, runs: int) -> float:
    """How often the final readout shows a gain, with the hold-out that `plan` asks for.

    The effect is cut to a third, so that it takes a hold-out of some size to see.
    """
    design = design.with_effect(lambda none, each: none + (each - none) / 3)
    chances = design.chances / (1 - design.holdout)
    uplift = np.average(design.rates[:, :-1] - design.rates[:, -1:], weights=chances)
    held = holdout_needed(manifest, design.baseline, chances.sum(1), len(chances), float(uplift))
    assert held, "Half of the audience would not do."
    holdout = held / len(chances)
    design = replace(design, holdout=holdout, chances=chances * (1 - holdout))
    rng = np.random.default_rng(0)
    gains = [compare([design.trial(rng).sums()]).interval() for _ in range(runs)]
    return float(np.mean([gain["low"] > 0 for gain in gains]))


def _covers(interval: Interval, truth: float) -> bool:
    return interval["low"] <= truth <= interval["high"]


def _plain_width(trial: Trial) -> float:
    policy, held = trial.y[~trial.held], trial.y[trial.held]
    error = np.sqrt(policy.var(ddof=1) / len(policy) + held.var(ddof=1) / len(held))
    return 2 * NORMAL_95 * error * len(policy)
