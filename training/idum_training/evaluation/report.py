"""The training report, drawn from a bundle's manifest alone."""

from collections.abc import Sequence

from idum.bundle.manifest import Manifest
from idum.metrics.assessment import DEPTHS
from idum.metrics.intervals import Interval
from idum.metrics.results import ArmFigures
from idum.metrics.wording import FIGURE_NAMES, PER, per_thousand, verdict, worded
from idum.pages import render
from idum.pages.chart import Chart, Series

PERCENTS = [0, *(100 * depth for depth in DEPTHS)]
Y_LABEL = f"Extra, per {PER:,} users"


def training_report(manifest: Manifest) -> str:
    """The report as one HTML page."""
    figures = manifest.validation
    gain = figures["gain"]
    same_arm = figures["best_single_arm"]
    same = Series(
        f"{same_arm}, at random" if same_arm else "No offers",
        PERCENTS,
        [0, *(PER * row["same_offer"] for row in gain)],
        style="reference",
    )
    policy = _curve("Each user's best arm, best users first", [row["policy"] for row in gain])
    return render(
        "idum_training.evaluation",
        "report.html",
        manifest=manifest,
        figures=figures,
        verdict=verdict(figures, manifest.outcome),
        qini=[_qini(name, arm) for name, arm in figures["arms"].items()],
        gain=Chart("Gain against budget", "Users with an offer (%)", Y_LABEL, [policy, same]),
        calibration=[_calibration(name, arm) for name, arm in figures["arms"].items()],
        names=FIGURE_NAMES,
        per_thousand=per_thousand,
        worded=worded,
    )


def _curve(name: str, intervals: Sequence[Interval | None]) -> Series:
    y, low, high = ([0, *column] for column in _columns(intervals))
    return Series(name, PERCENTS, y, low, high)


def _columns(intervals: Sequence[Interval | None]) -> list[list[float]]:
    """The estimates, the lower ends and the upper ends, per 1,000."""
    known = [interval or Interval(estimate=0, low=0, high=0) for interval in intervals]
    return [
        [PER * interval["estimate"] for interval in known],
        [PER * interval["low"] for interval in known],
        [PER * interval["high"] for interval in known],
    ]


def _qini(name: str, arm: ArmFigures) -> Chart:
    curve = _curve("Best users first", arm["curve"])
    random = Series("At random", [0, 100], [0, curve.y[-1]], style="reference")
    return Chart(name, "Users with this offer (%)", Y_LABEL, [curve, random])


def _calibration(name: str, arm: ArmFigures) -> Chart:
    bins = [row for row in arm["calibration"] if row["observed"]]
    predicted = [PER * row["predicted"] for row in bins]
    y, low, high = _columns([row["observed"] for row in bins])
    ends = [min(predicted, default=0), max(predicted, default=0)]
    series = [
        Series("A tenth of the users", predicted, y, low, high, "dots"),
        Series("As predicted", ends, ends, style="reference"),
    ]
    return Chart(name, f"Predicted, per {PER:,} offers", "Observed", series)
