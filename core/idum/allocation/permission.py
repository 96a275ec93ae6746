"""Whether a model has shown enough to be spent on, and what to tell the user if it has not."""

from collections.abc import Collection

from idum.allocation.calibration import calibrations
from idum.allocation.offer import Offer
from idum.allocation.rule import Rule
from idum.bundle.arms import scored_arms
from idum.bundle.manifest import Manifest
from idum.errors import IdumError, listed, quoted


def permitted_offers(manifest: Manifest, rule: Rule) -> dict[str, Offer]:
    """The rule's offers. If none has shown an effect, they are refused unless it is forced."""
    offers = rule.offers_for(manifest)
    rule.scopes_for(manifest)  # A limit on an unknown offer is refused too.
    if not (rule.force or any_shown(manifest, offers)):
        raise IdumError(
            f"{' '.join(cautions(manifest, offers))} Nothing was assigned. To spend on its ranking "
            'all the same, add --force (force=True in Python, "force": true in a request).'
        )
    return offers


def any_shown(manifest: Manifest, arms: Collection[str]) -> bool:
    """Whether held-out rows showed an effect of any of these arms."""
    return any(arm.shown for arm in calibrations(manifest, arms))


def cautions(manifest: Manifest, arms: Collection[str]) -> list[str]:
    """Which of these arms showed no effect, and whether the outcome may be one to avoid."""
    judged = dict(zip(arms, calibrations(manifest, arms), strict=True))
    outcome = quoted(manifest.outcome)
    said = []
    if unshown := [name for name, arm in judged.items() if not arm.shown]:
        others = [name for name in scored_arms(manifest) if any_shown(manifest, [name])]
        said.append(
            f"On held-out rows, model {manifest.version} showed no effect of {listed(unshown)} in "
            f"{'lowering' if manifest.lower_is_better else 'raising'} {outcome}. "
            + (f"It did for {listed(others)}." if others else "Its verdict is no_effect.")
        )
    lowering = [name for name, arm in judged.items() if arm.harms_on_average]
    if lowering and not manifest.lower_is_better:
        said.append(
            f"On average {outcome} is lowered by {listed(lowering)}. If less of it is better, as "
            "with churn, this model picks the wrong users: train again with --lower-is-better."
        )
    return said
