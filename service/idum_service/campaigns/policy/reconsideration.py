"""A second chance, on request, for users who were turned away for want of money.

The caller chooses whom to ask for, and knows who was turned away, so these users are not a random
sample of anything. They are an experiment of their own: of those for whom there is now money, the
hold-out's share is drawn again and gets nothing, and the chances logged are those of that draw.
They all stay outside the campaign's hold-out, so the readout compares the same two groups.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from idum_service.campaigns.decision import Decision


def second_decisions(users: Sequence[int], decisions: Sequence[Decision]) -> dict[int, Decision]:
    """From what the steps gave, with no exploration. Those still with no offer in view drop out.

    The offer first intended for these users was none, and the readout goes by that.
    """
    return {
        user: replace(decision, intended=None, reason="selected" if decision.offer else "explore")
        for user, decision in zip(users, decisions, strict=True)
        if decision.intended
    }


def first_chances(
    chances: dict[str, float], offer: str | None, reason: str, holdout: float
) -> dict[str, float]:
    """For a user who kept their first decision, in a campaign that has reconsidered others.

    Those others have left the group that got nothing outside the hold-out, so that group is no
    evidence. Everyone else has their chances given that they did not fall in it.
    """
    if offer is None and reason != "holdout":
        return dict.fromkeys(chances, 0.0)
    outside = holdout + sum(chances.values())
    return {name: chance / outside for name, chance in chances.items()}
