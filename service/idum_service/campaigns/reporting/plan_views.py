"""A plan as a table, and as a page."""

from idum.metrics.intervals import Interval
from idum.metrics.wording import format_interval
from idum.pages import render
from idum.pages.chart import Chart, Series
from idum_service.campaigns.reporting.plan import Plan


def rows(plan: Plan) -> list[list[str]]:
    """Header first."""
    marked = [(" (best profit)", plan["peak"]), (" (yours)", plan["at_budget"])]
    named = [(label, point) for label, point in marked if point]
    taken = {point["budget"] for _, point in named}
    named += [("", point) for point in plan["curve"][2::2] if point["budget"] not in taken]
    header = ["Budget", "Offers", "Reserved", "Paid", plan["gain_name"], "Profit"]
    return [[*header, "Hold-out needed"]] + [
        [
            f"{point['budget']:,.0f}{label}",
            f"{point['offers']:,}",
            f"{point['reserved']:,.0f}",
            f"{point['paid']:,.0f}",
            format_interval(point["incremental"]),
            format_interval(point["profit"]) if point["profit"] else "",
            f"{point['holdout_needed']:,}" if point["holdout_needed"] else "over half",
        ]
        for label, point in sorted(named, key=lambda item: item[1]["budget"])
    ]


def page(plan: Plan) -> str:
    curve = plan["curve"]
    budgets = [point["budget"] for point in curve]
    charts = [_chart(plan["gain_name"], budgets, [point["incremental"] for point in curve])]
    if profits := [point["profit"] for point in curve if point["profit"]]:
        charts.append(_chart("Profit", budgets, profits))
    return render(__package__, "plan.html", plan=plan, charts=charts, rows=rows(plan))


def _chart(title: str, budgets: list[float], totals: list[Interval]) -> Chart:
    y, low, high = ([total[end] for total in totals] for end in ("estimate", "low", "high"))
    return Chart(title, "Budget", title, [Series("On held-out rows", budgets, y, low, high)])
