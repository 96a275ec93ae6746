"""A readout as lines of text, and as a page."""

import math

from idum.metrics.intervals import Interval
from idum.metrics.wording import format_interval
from idum.pages import render
from idum_service.campaigns.reporting.readout import CostPerOutcome, Incremental, Readout


def page(readout: Readout) -> str:
    rows = offer_rows(readout)
    return render(__package__, "readout.html", readout=readout, figures=figures(readout), rows=rows)


def figures(readout: Readout) -> dict[str, str]:
    """The main figures, each under its label."""
    lines = {
        "Paid": f"{readout.paid:,.2f}",
        "Reserved": f"{readout.reserved:,.2f}",
        "Overspent": f"{readout.overspent:,.2f}",
    }
    prevents = readout.lower_is_better
    if readout.verdict and readout.incremental:
        lines[_gain_name(readout)] = _open_ended(readout.incremental)
    if readout.verdict and readout.predicted is not None:
        lines["The model predicted"] = f"{readout.predicted:z,.2f}"
    if readout.profit:
        lines["Profit"] = format_interval(readout.profit, 2)
    if readout.cost_per_outcome:
        label = "Cost for each one prevented" if prevents else "Cost for each extra outcome"
        lines[label] = _open_ended(readout.cost_per_outcome)
    return lines


def offer_rows(readout: Readout) -> list[list[str]]:
    """Header first."""
    header = ["Offer", "Recipients", "Paid", _gain_name(readout), "Predicted", "Profit", "Verdict"]
    return [header] + [
        [
            name,
            f"{offer.recipients:,}",
            f"{offer.paid:,.2f}",
            _open_ended(offer.incremental) if offer.verdict and offer.incremental else "",
            "" if offer.predicted is None else f"{offer.predicted:z,.2f}",
            format_interval(offer.profit, 2) if offer.profit else "",
            offer.verdict or "none",
        ]
        for name, offer in readout.offers.items()
    ]


def _gain_name(readout: Readout) -> str:
    return "Outcomes prevented" if readout.lower_is_better else "Extra outcomes"


def _open_ended(figure: Incremental | CostPerOutcome) -> str:
    estimate, low, high = (
        math.inf if end is None else end for end in (figure.estimate, figure.low, figure.high)
    )
    return format_interval(
        Interval(estimate=estimate, low=low, high=high),
        lambda end: "unbounded" if end == math.inf else f"{end:z,.2f}",
    )
