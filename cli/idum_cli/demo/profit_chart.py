"""Profit by week, as bars for a terminal and as a page."""

from collections.abc import Sequence

from idum.pages import render
from idum.pages.chart import Chart, Series
from idum_cli.demo.weeks import Week

HEADER = ("Week", "Coupons", "Spent", "True profit", "Best possible")
BAR_WIDTH = 30


def figures(week: Week) -> list[str]:
    numbers = (week.number, week.recipients, week.spend, week.profit, week.best_profit)
    return [f"{number:z,.0f}" for number in numbers]


def bar(week: Week) -> str:
    """Full at the best possible profit, and empty at none or a loss."""
    filled = round(BAR_WIDTH * week.profit / week.best_profit)
    return f"|{('#' * filled).ljust(BAR_WIDTH)}|"


def page(weeks: Sequence[Week]) -> str:
    numbers = [week.number for week in weeks]
    earned = Series("True profit", numbers, [week.profit for week in weeks])
    best = Series("Best possible", numbers, [w.best_profit for w in weeks], style="reference")
    chart = Chart("Profit by week", "Week", "Profit", [earned, best])
    return render(__package__, "profit.html", chart=chart, header=HEADER, rows=map(figures, weeks))
