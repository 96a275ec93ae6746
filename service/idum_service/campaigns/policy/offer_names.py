"""The names under which a campaign keeps its offers: the model's, or its owner's for a new one."""

import re
from collections.abc import Mapping

from idum.allocation.offer import Offer, cheapest_first
from idum.bundle.arms import find_arm
from idum.bundle.manifest import Manifest
from idum.errors import IdumError, near_spelling, quoted
from idum.tables import find_column

FIRST_CONTROL = "none"
"""What no offer is called in the log of a campaign with no model."""
LONGEST_NAME = 64


def named(offers: Mapping[str, Offer], manifest: Manifest | None) -> dict[str, Offer]:
    """Cheapest first."""
    arms = {name: find_arm(manifest, name) if manifest else None for name in offers}
    unoffered = [arm for arm in manifest.arms if arm not in arms.values()] if manifest else []
    control = manifest.control if manifest else FIRST_CONTROL
    kept: dict[str, Offer] = {}
    for name, offer in offers.items():
        arm = arms[name] or _new_name(name, control, unoffered)
        if arm in kept or (not arms[name] and find_column(arm, kept)):
            raise IdumError(f"The arm {quoted(arm)} is offered twice.")
        kept[arm] = offer
    return cheapest_first(kept)


def _new_name(given: str, control: str, unoffered: list[str]) -> str:
    """A name that nearly spells an arm which is not on offer, with its numbers, is a slip."""
    name = given.strip()
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        raise IdumError(f"An offer's name is 1 to {LONGEST_NAME} characters; got {quoted(given)}.")
    if find_column(name, {control, FIRST_CONTROL}):
        raise IdumError(f"{quoted(name)} stands for no offer. Give the offer another name.")
    alike = [arm for arm in unoffered if re.findall(r"\d+", arm) == re.findall(r"\d+", name)]
    if meant := near_spelling(name, alike):
        raise IdumError(
            f"The model has no arm {quoted(name)}. Did you mean {quoted(meant)}? If the offer is "
            "new, give it a name that is less like that."
        )
    return name
