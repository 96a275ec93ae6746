"""Make a model current, unless rows that neither learnt from show that it is the worse."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from idum.arrays import Floats
from idum.bundle.lineage import HeadToHead, Lineage
from idum.bundle.store import Store
from idum.errors import Conflict
from idum.metrics.doubly_robust import DoublyRobustScores
from idum.model import Model
from idum.tables import find_column
from idum.tables.campaign_logs import History
from idum_training.data.experiment import Experiment
from idum_training.evaluation.head_to_head import Predictions, comparable, head_to_head
from idum_training.retraining.campaigns import Campaigns

LATEST_CAMPAIGNS = 3
"""Older ones may show an effect that has since moved."""


def promote(
    store: Store, version: str, read_history: Callable[[], History] = History, force: bool = False
) -> HeadToHead | None:
    """Returns the comparison with the model that was current, if one could be made.

    The latest campaigns decide. Where they cannot tell the two apart, so does the comparison that
    was made when the later of the two was trained.
    """
    comparison = None
    if not force and version != store.current():
        new, current = Model(store.open(version)), Model(store.open())
        if comparable(new.manifest, current.manifest):
            found = [_on_campaigns(new, current, read_history()), _recorded(new, current)]
            made = [each for each in found if each]
            comparison = next((each for each in made if direction(each)), next(iter(made), None))
    if direction(comparison) < 0:
        raise Conflict(
            f"Model {version} was not promoted. {in_words(comparison)} To promote it all the "
            "same, add --force."
        )
    store.promote(version, force)
    return comparison


def direction(comparison: HeadToHead | None) -> int:
    """1 if the model is shown to be the better, -1 if the worse, and otherwise 0."""
    if comparison is None:
        return 0
    return (comparison["improvement"]["low"] > 0) - (comparison["improvement"]["high"] < 0)


def in_words(comparison: HeadToHead | None) -> str:
    if comparison is None:
        return "There were too few rows that neither model learnt from, so they were not compared."
    found = ("no worse than", "better than", "worse than")[direction(comparison)]
    return (
        f"On {comparison['rows']:,} rows that neither learnt from, the model predicts the effect "
        f"{found} "
        f"{comparison['against']}{'' if direction(comparison) else ', as far as they can show'}."
    )


def _recorded(new: Model, current: Model) -> HeadToHead | None:
    ours, theirs = (Lineage.of(model.scorer.bundle) for model in (new, current))
    if ours and ours.comparison and ours.comparison["against"] == current.version:
        return ours.comparison
    if not (theirs and theirs.comparison and theirs.comparison["against"] == new.version):
        return None
    gain = theirs.comparison["improvement"]
    return {
        "against": current.version,
        "rows": theirs.comparison["rows"],
        "improvement": {"estimate": -gain["estimate"], "low": -gain["high"], "high": -gain["low"]},
    }


def _on_campaigns(new: Model, current: Model, history: History) -> HeadToHead | None:
    """The outcome that is expected of each user is the mean of the two models' predictions."""
    campaigns = Campaigns.of(history, current.manifest)
    roles = campaigns.roles(current.manifest)
    experiments = [Experiment.of_campaign(log, roles) for log in campaigns.logs[-LATEST_CAMPAIGNS:]]
    if not experiments:
        return None
    arms = list(dict.fromkeys(name for each in experiments for name in each.arms.names))
    ours, theirs = (Predictions.of(model, experiments) for model in (new, current))
    places = [np.array([0, *(1 + arms.index(n) for n in each.arms.names)]) for each in experiments]
    pairs = list(zip(experiments, places, strict=True))
    arm = np.concatenate([place[each.arms.received] for each, place in pairs])
    chances = np.vstack([each.chances @ np.eye(1 + len(arms))[place] for each, place in pairs])
    users = pl.concat(each.about["user"] for each in experiments)
    evidence = DoublyRobustScores(
        arm=arm,
        y=np.concatenate([each.y for each in experiments]),
        chance=chances[np.arange(len(arm)), arm],
        expected=(_expected(new, ours, arms) + _expected(current, theirs, arms)) / 2,
        randomised=False,
        unit=users.rank("dense").to_numpy().astype(np.int64),
        comparable=(chances[:, 1:] > 0) & (chances[:, :1] > 0),
        propensity=chances,
    )
    return head_to_head(
        evidence.negated() if roles.lower_is_better else evidence,
        arms,
        ours.unseen & theirs.unseen,
        (new.manifest, ours.uplift),
        (current.manifest, theirs.uplift),
    )


def _expected(model: Model, predictions: Predictions, arms: Sequence[str]) -> Floats:
    """[rows, 1 + arms]: the outcome under control, and under each arm."""
    known = model.manifest.arms
    picks = np.array([[find_column(arm, known) == name for arm in arms] for name in known])
    change = predictions.uplift @ picks * (-1 if model.manifest.lower_is_better else 1)
    return predictions.baseline[:, None] + np.pad(change, ((0, 0), (1, 0)))
