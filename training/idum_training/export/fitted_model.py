"""The result of a fit, from which a bundle is written."""

from dataclasses import dataclass

from idum.metrics.assessment import Assessment
from idum.scoring.held_out import HeldOut
from idum_training.export.served import ServedModel
from idum_training.models.context import FitContext


@dataclass(frozen=True)
class FittedModel:
    """A model that is ready to export, and how it did on rows that its members never saw."""

    context: FitContext
    served: ServedModel
    assessment: Assessment
    held_out: HeldOut
    """Each row's out-of-fold scores, and its doubly robust effects."""
    unstable: dict[str, str]
    """The features that the screen left out, and why."""
    cost_errors: dict[str, float] | None = None
    """As in the manifest, if the served model gives costs."""
