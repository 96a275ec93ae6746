"""Campaigns as Prometheus gauges. They come from the database, so every replica agrees."""

from collections.abc import Iterator, Sequence

from prometheus_client.core import GaugeMetricFamily as Gauge

from idum_service.campaigns.reporting.status import CampaignStatus

MONEY = {
    "budget": "The campaign's budget.",
    "spent": "What it has paid or reserved.",
    "reserved": "What it holds back for offers that may still be redeemed.",
    "paid": "What its offers have really cost.",
    "overspent": "What it has paid beyond its budget, for conversions that were reported late.",
}
"""These outlast a campaign's end, since conversions are reported after it."""
CAMPAIGN = MONEY | {
    "on_pace": "What it would have spent by now, at an even rate for each user.",
    "decided": "Users with a decision.",
    "held_out": "Those of them in the hold-out.",
    "holdout": "The planned share of the hold-out.",
    "self_paused": "1 if it paused itself because a feature's feed looked broken.",
}


def campaign_gauges(statuses: Sequence[CampaignStatus]) -> Iterator[Gauge]:
    for figure, help in CAMPAIGN.items():
        gauge = Gauge(f"idum_campaign_{figure}", help, labels=["campaign"])
        for status in statuses:
            if figure in MONEY or status.status != "ended":
                gauge.add_metric([status.name], _value(status, figure))
        yield gauge


def _value(status: CampaignStatus, figure: str) -> float:
    if figure == "self_paused":
        return float(status.paused == "out_of_distribution")
    return float(getattr(status, figure))
