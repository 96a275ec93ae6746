"""Whether a model has shown enough to be spent on, and what to tell the user if it has not."""

from collections.abc import Collection

from idum.allocation.calibration import calibrations
from idum.allocation.rule import Offer, Rule
from idum.bundle import Manifest
from idum.errors import IdumError, listed, quoted


def permitted_offers(manifest: Manifest, rule: Rule) -> dict[str, Offer]:
    """The rule's offers. If none has shown an effect, they are refused unless it is forced."""
    offers = rule.offers_for(manifest.arms)
    if not (rule.force or any_shown(manifest, offers)):
        raise IdumError(
            f"{nothing_shown(manifest, offers)} Nothing was assigned. To spend on the model's "
            'ranking all the same, add --force (force=True in Python, "force": true in a request).'
        )
    return offers


def any_shown(manifest: Manifest, arms: Collection[str]) -> bool:
    return any(arm.shown for arm in calibrations(manifest, arms))


def nothing_shown(manifest: Manifest, arms: Collection[str]) -> str:
    """Why these arms are not spent on."""
    others = [arm for arm in manifest.arms if any_shown(manifest, [arm])]
    cause = f"It did for {listed(others)}." if others else "Its verdict is no_effect."
    aim = "lowering" if manifest.lower_is_better else "raising"
    return (
        f"On held-out rows, model {manifest.version} showed no effect of {listed(arms)} in {aim} "
        f"{quoted(manifest.outcome)}. {cause} {wrong_way(manifest, arms)}"
    ).rstrip()


def wrong_way(manifest: Manifest, arms: Collection[str]) -> str:
    """A hint that the outcome may be one to avoid, where these arms lower it; or nothing."""
    lowering = [
        name
        for name, arm in zip(arms, calibrations(manifest, arms), strict=True)
        if arm.harms_on_average
    ]
    if manifest.lower_is_better or not lowering:
        return ""
    return (
        f"On average {quoted(manifest.outcome)} is lowered by {listed(lowering)}. If less of it is "
        "better, as with churn, this model picks the wrong users: train with --lower-is-better."
    )
