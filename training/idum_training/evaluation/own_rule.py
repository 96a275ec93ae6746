"""Set a model against the team's own rule, on the same users and for the same outlay."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from idum.allocation import Offer, Rule
from idum.allocation.money import UNIT, as_money
from idum.allocation.offer_values import OfferValues
from idum.arrays import Floats, Integers
from idum.bundle.arms import find_arm
from idum.bundle.manifest import Manifest
from idum.errors import IdumError, listed, quoted
from idum.metrics.results import AgainstRule
from idum.scoring.scorer import Scores
from idum.tables import values
from idum_training.data.arms import Arms
from idum_training.evaluation.evaluation_set import EvaluationSet, Handout
from idum_training.evaluation.real_spend import real_spend

PRICE_ROUNDS = 50


def against_rule(
    judged: EvaluationSet,
    manifest: Manifest,
    scores: Scores,
    column: str,
    terms: Mapping[str, Any],
) -> AgainstRule:
    """`column` holds the offer that the rule gives each user. `scores` are as `assess` gives them.

    The model may spend the `budget` or `top_k` if there is one, and otherwise what the rule spends.
    With no costs to go by, it gives out as many of each offer as the rule does; or, under
    conditions or limits, as many in all. Those bind the model alone.
    """
    log = judged.log
    wanted = _rule_arms(judged.table.read()[column], log.arms)[log.source_row]
    measured = judged.dr_scores.possible[np.arange(len(wanted)), wanted - 1]
    theirs = wanted * measured
    unlimited = not terms.keys() & {"budget", "top_k"}
    rule = Rule.given(terms, top_k=int(np.count_nonzero(theirs)) if unlimited else None)
    value = rule.value
    spend = 0
    paid = None
    if rule.offers is not None:
        given = np.array([None, *(find_arm(manifest, name) for name in log.arms.names)])[theirs]
        offered = rule.offers_for(manifest)
        offer, costs = _priced(given, manifest, scores, offered, column)
        spend = int(costs.sum())
        paid = real_spend(judged.design, manifest, offered, offer, costs / UNIT)

    effects = judged.dr_scores.effects
    if unlimited and not (rule.offers or rule.eligible or rule.limits):
        ours = Handout(_as_many_of_each(theirs, judged.as_tried(manifest, scores)), effects, 0.0)
    else:
        same_outlay = (
            {"budget": as_money(spend), "top_k": None} if unlimited and rule.offers else {}
        )
        ours = judged.allocated(manifest, scores, rule.model_copy(update=same_outlay))
    by_rule = Handout(theirs, effects, float(as_money(spend)), paid)
    their_figures, their_gain = judged.figures(by_rule, value)
    our_figures, our_gain = judged.figures(ours, value)
    lead = our_gain - their_gain
    result: AgainstRule = {
        "column": column,
        "rule": their_figures,
        "model": our_figures,
        "difference": lead.interval(),
        "unmeasured": int(np.count_nonzero(wanted != theirs)),
    }
    if value is not None:
        profit = value * lead.values - (ours.outlay - by_rule.outlay)
        result["profit_difference"] = replace(lead, values=profit).interval()
    return result


def _rule_arms(column: pl.Series, arms: Arms) -> Integers:
    """[rows]: 0 for control or a blank, 1 for the first arm. With one arm, yes or no will do."""
    codes = {values.loosely(label): code for code, label in enumerate(arms.labels)}
    codes = {"none": 0, "0": 0} | codes
    if len(arms.names) == 1:
        codes = {word: int(truth) for word, truth in values.TRUTH.items()} | {"1": 1} | codes
    labels = values.labels(column).fill_null(arms.control)
    spellings = labels.unique().sort()
    if unknown := [label for label in spellings if values.loosely(label) not in codes]:
        raise IdumError(
            f"Column {quoted(column.name)} has {listed(unknown, 5)}, which this log did not try. "
            f"--against needs the arm that your rule gives each user: {listed(arms.labels)}."
        )
    given = [codes[values.loosely(label)] for label in spellings]
    return labels.replace_strict(spellings, given, return_dtype=pl.Int64).to_numpy()


def _priced(
    given: NDArray[np.object_],
    manifest: Manifest,
    scores: Scores,
    offers: Mapping[str, Offer],
    column: str,
) -> tuple[Integers, Integers]:
    """For each row's offer or None: its place among `offers` from 1, and its expected cost."""
    if unpriced := sorted(set(given) - {None, *offers}):
        raise IdumError(
            f"Column {quoted(column)} gives {listed(unpriced)}. Add its cost with --offer."
        )
    costs = OfferValues.of(manifest, scores, offers, None).costs
    chosen = np.column_stack([given == name for name in offers])
    return chosen @ np.arange(1, 1 + len(offers)), (costs * chosen).sum(1)


def _as_many_of_each(arm: Integers, scores: Scores) -> Integers:
    """[rows]: the offers in `arm`, moved to the users whom they are predicted to move most.

    Each offer in turn takes the price at which just so many users prefer it (dual coordinate
    descent on the transportation problem). The last round hands out exactly that many.
    """
    counts = np.bincount(arm, minlength=1 + scores.uplift.shape[1])
    worst = scores.uplift.min() - np.ptp(scores.uplift) - 1
    gains = np.pad(np.where(scores.supported, scores.uplift, worst), ((0, 0), (1, 0)))
    prices = np.where(counts > 0, 0.0, np.inf)
    prices[0] = 0
    offers = (np.flatnonzero(counts[1:]) + 1).tolist()

    def margins(offer: int) -> Floats:
        return gains[:, offer] - np.delete(gains - prices, offer, 1).max(1)

    for offer in offers * (PRICE_ROUNDS if len(offers) > 1 else 1):
        prices[offer] = np.partition(margins(offer), -counts[offer])[-counts[offer]]
    chosen = np.zeros(len(arm), np.int64)
    for offer in offers:
        free = np.flatnonzero(chosen == 0)
        chosen[free[np.argsort(-margins(offer)[free], kind="stable")[: counts[offer]]]] = offer
    return chosen
