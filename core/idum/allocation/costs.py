"""What an offer is expected to cost, for each user who is given it."""

from collections.abc import Mapping

import numpy as np

from idum.allocation.money import UNIT
from idum.allocation.offer import Offer
from idum.arrays import Floats, Integers
from idum.bundle.arms import cost_error
from idum.bundle.manifest import Manifest
from idum.errors import IdumError, listed, quoted

LEARN_IT = "Train with --cost, the column of the discounts that were really paid"


def expected_cost(
    manifest: Manifest, name: str, offer: Offer, outcome: Floats, learnt: Floats | None
) -> Integers:
    """[users], in millionths. `outcome` is what they are expected to do with the offer.

    `learnt` is the model's prediction of the arm's cost, if it has one.
    """
    if not offer.deferred:
        return np.full(len(outcome), offer.face, np.int64)
    cost = UNIT * learnt if learnt is not None else _from_outcome(manifest, name, offer, outcome)
    return np.ceil(cost.clip(0, offer.face)).astype(np.int64)


def pricing_note(manifest: Manifest, offers: Mapping[str, Offer]) -> str | None:
    """How percentages were priced, if the model has not learnt their cost."""
    guessed = [
        name
        for name, offer in offers.items()
        if offer.percent and cost_error(manifest, name) is None
    ]
    if not guessed:
        return None
    outcome = quoted(manifest.outcome)
    how = (
        f"its share of the expected {outcome}, as if all of that were one basket"
        if manifest.outcome_kind == "amount"
        else f"its max_discount times the chance of {outcome}"
    )
    return f"The model has no cost for {listed(guessed)}, so each is priced at {how}. {LEARN_IT}."


def corrected(costs: Integers, corrections: Floats | None) -> Integers:
    """Expected costs, times each offer's correction if there are any."""
    return costs if corrections is None else np.ceil(costs * corrections).astype(np.int64)


def _from_outcome(manifest: Manifest, name: str, offer: Offer, outcome: Floats) -> Floats:
    """Whoever converts uses the whole offer. An amount is taken to be the basket."""
    what = quoted(manifest.outcome)
    if manifest.lower_is_better:
        raise IdumError(
            f"An offer charged {offer.charged.replace('_', ' ')} needs a model of conversions; "
            f"{what} is an outcome to avoid. {LEARN_IT}; or charge the offer on issue."
        )
    if manifest.outcome_kind == "amount":
        if offer.percent is None:
            raise IdumError(
                f"An offer charged {offer.charged.replace('_', ' ')} needs a model of a yes/no "
                f"outcome, or of its cost; {what} is an amount. {LEARN_IT}."
            )
        return UNIT * float(offer.percent) / 100 * outcome
    if offer.face is None:
        raise IdumError(
            f"The model knows nothing of baskets, so it cannot tell what {quoted(name)} would "
            f"cost. {LEARN_IT}; or give the offer a max_discount."
        )
    return offer.face * outcome.clip(0, 1)
