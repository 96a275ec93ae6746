"""What the screen tells the user."""

from collections.abc import Mapping

from idum.errors import quoted
from idum.metrics.results import Finding
from idum_training.data.finding import new_finding
from idum_training.data.log import Log


def stability_findings(log: Log, unstable: Mapping[str, str], screened: bool) -> list[Finding]:
    """Each feature that was left out and why, and what could not be tested."""
    findings = [
        new_finding("unstable", f"The model does not use {quoted(name)}: {why}.", name)
        for name, why in unstable.items()
    ]
    if log.environments is None:
        message = (
            "No environment was named, so whether each feature's link to the effect holds "
            "over time could not be tested. Name a week, date or region with --environment."
        )
    elif not screened:
        message = "This model uses every feature, whether or not its link to the effect is stable."
    elif log.reads_environment:
        message = (
            f"Later users are taken to have a {quoted(log.roles.environment)} too, so the "
            "model reads it. If its values will not come again, name it with --ignore as well."
        )
    elif findings:
        return findings
    else:
        message = "No feature's link to the effect was seen to change between environments."
    return [*findings, new_finding("stability", message)]
