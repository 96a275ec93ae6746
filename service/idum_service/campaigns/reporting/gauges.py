"""Campaigns as Prometheus gauges. They come from the database, so every replica agrees."""

from collections.abc import Iterator, Sequence

from prometheus_client.core import GaugeMetricFamily as Gauge

from idum_service.campaigns.reporting.effect_report import Effect, Effects
from idum_service.campaigns.reporting.status import CampaignStatus

MONEY = {
    "budget": "The campaign's budget.",
    "spent": "What it has paid or reserved.",
    "reserved": "What it holds back for offers that may still be redeemed.",
    "paid": "What its offers have really cost.",
    "expected": "The forecast of what its coupons that are out will cost.",
    "refused": "Valid coupons that checkout was refused for want of money.",
    "overspent": "What it has paid beyond its budget, for conversions that were reported late.",
}
"""These outlast a campaign's end, since conversions are reported after it."""
CAMPAIGN = MONEY | {
    "on_pace": "What it would have spent by now, at an even rate for each user.",
    "decided": "Users with a decision, but for those whom a rule kept out.",
    "held_out": "Those of them in the hold-out.",
    "holdout": "The planned share of the hold-out.",
    "self_paused": "1 if it paused itself: for a broken feed, for harm or for loss.",
}
EFFECT = {
    "effect_status": "0 nothing is shown to be wrong, 1 weaker than predicted, 2 loss, 3 harm.",
    "predicted_uplift": "For each offer made.",
    "realised_uplift": "For each offer made, so far.",
    "realised_uplift_low": "The lower end of an interval that holds however often it is read.",
    "realised_uplift_high": "The upper end of that interval.",
}
EFFECT_LEVELS = {"insufficient_data": 0, "consistent": 0, "weaker": 1, "loss": 2, "harm": 3}


def campaign_gauges(statuses: Sequence[CampaignStatus]) -> Iterator[Gauge]:
    for figure, help in CAMPAIGN.items():
        gauge = Gauge(f"idum_campaign_{figure}", help, labels=["campaign"])
        for status in statuses:
            if figure in MONEY or status.status != "ended":
                gauge.add_metric([status.name], _value(status, figure))
        yield gauge
    help = "The share of each limit that is used, or expected to be. `limit` is its index."
    gauge = Gauge("idum_campaign_limit_used", help, labels=["campaign", "limit"])
    for status in statuses:
        for index, limit in enumerate(status.limits if status.status != "ended" else ()):
            most = limit.count or limit.budget
            share = (limit.used + limit.expected) / most if most else 1
            gauge.add_metric([status.name, str(index)], float(share))
    yield gauge


def effect_gauges(effects: Effects) -> Iterator[Gauge]:
    """For each recent campaign, and for them together. A figure that is not known is left out."""
    together = _figures(effects)
    each = {name: _figures(effect) for name, effect in effects["campaigns"].items()}
    for figure, help in EFFECT.items():
        yield Gauge(f"idum_{figure}", help, together.get(figure))
        gauge = Gauge(f"idum_campaign_{figure}", help, labels=["campaign"])
        for name, figures in each.items():
            if figure in figures:
                gauge.add_metric([name], figures[figure])
        yield gauge


def _figures(effect: Effect) -> dict[str, float]:
    figures = {"effect_status": float(EFFECT_LEVELS[effect["status"]])}
    if effect["predicted"] is not None:
        figures["predicted_uplift"] = effect["predicted"]
    if realised := effect["realised"]:
        figures["realised_uplift"] = realised["estimate"]
        figures["realised_uplift_low"] = realised["low"]
        figures["realised_uplift_high"] = realised["high"]
    return figures


def _value(status: CampaignStatus, figure: str) -> float:
    if figure == "self_paused":
        return float(status.paused not in (None, "by_request"))
    if figure == "decided":
        return float(status.decided - status.barred)
    return float(getattr(status, figure))
