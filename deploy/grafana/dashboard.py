"""Build the dashboard with Grafana's SDK: `python deploy/grafana/dashboard.py` rewrites its JSON.

Every replica reports the same gauges, so they are taken with max. Counters are added up.
"""

from pathlib import Path

from grafana_foundation_sdk.builders import dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import DataSourceRef, ValueMap, ValueMappingResult

JSON_FILE = Path(__file__).parent / "dashboards" / "idum.json"
SOURCE = DataSourceRef(type_val="prometheus", uid="prometheus")
STATUSES = {
    ("Drift status", "idum_drift_status"): [
        ("Stable", "green"),
        ("Benign drift", "yellow"),
        ("Drifted", "red"),
    ],
    ("Effect", "idum_effect_status"): [
        ("Nothing shown to be wrong", "green"),
        ("Weaker than predicted", "yellow"),
        ("Losing money", "red"),
        ("Doing harm", "red"),
    ],
}
"""For each title and gauge, the words and the colour of each level, from 0."""


def rate(counter: str, by: str = "") -> str:
    return f"sum by ({by}) (rate({counter}[$__rate_interval]))"


def share(counter: str, by: str) -> str:
    return f"{rate(counter, by)} / on () group_left {rate(counter)}"


SPEND = (
    "max by (campaign, figure) (label_replace("
    '{__name__=~"idum_campaign_(spent|paid|reserved|overspent)"}, '
    '"figure", "$1", "__name__", "idum_campaign_(.*)"))'
)


def by_campaign(gauge: str) -> str:
    return f"max by (campaign) (idum_campaign_{gauge})"


def latency(quantile: float) -> str:
    timed = rate('idum_request_seconds_bucket{route=~"/uplift|/assign"}', "le, route")
    return f"histogram_quantile({quantile}, {timed})"


FAILED = rate('idum_requests_total{status=~"[45].."}', "status")
ROWS = {
    "Users": [
        (
            "Users inside (id) and outside (ood) what training saw",
            "percentunit",
            {"{{population}}": share("idum_scored_users_total", "population")},
        ),
        (
            "The features that moved most (PSI)",
            "none",
            {"{{feature}}": "topk(8, max by (feature) (idum_feature_drift_psi))"},
        ),
        (
            "Drift of the scores (PSI)",
            "none",
            {
                "{{arm}}": "max by (arm) (idum_score_drift_psi)",
                "representation": "max(idum_representation_drift_psi)",
            },
        ),
    ],
    "Campaigns": [
        (
            "Spend against pace",
            "short",
            {
                "{{campaign}} {{figure}}": SPEND,
                "{{campaign}} on_pace": by_campaign("on_pace"),
                "{{campaign}} budget": by_campaign("budget"),
            },
        ),
        (
            "Hold-out share",
            "percentunit",
            {
                "{{campaign}}": f"{by_campaign('held_out')} / {by_campaign('decided')}",
                "{{campaign}} planned": by_campaign("holdout"),
            },
        ),
    ],
    "Effect": [
        (
            "Uplift for each offer, over recent campaigns",
            "none",
            {
                "predicted": "max(idum_predicted_uplift)",
                "realised": "max(idum_realised_uplift)",
                "at least": "max(idum_realised_uplift_low)",
                "at most": "max(idum_realised_uplift_high)",
            },
        ),
        (
            "Uplift for each offer, by campaign",
            "none",
            {
                "{{campaign}} predicted": by_campaign("predicted_uplift"),
                "{{campaign}} realised": by_campaign("realised_uplift"),
            },
        ),
    ],
    "Service": [
        ("Requests", "reqps", {"{{route}}": rate("idum_requests_total", "route")}),
        ("Latency", "s", {"{{route}} p50": latency(0.5), "{{route}} p99": latency(0.99)}),
        ("Errors", "reqps", {"{{status}}": FAILED}),
        ("Cache hits", "percentunit", {"{{result}}": share("idum_cache_lookups_total", "result")}),
    ],
}


def build() -> str:
    board = dashboard.Dashboard("idum").uid("idum").refresh("5s").time("now-30m", "now")
    for (title, gauge), levels in STATUSES.items():
        options = {str(level): ValueMappingResult(*look) for level, look in enumerate(levels)}
        status = (
            stat.Panel()
            .title(title)
            .mappings([ValueMap(options=options)])
            .with_target(prometheus.Dataquery().expr(f"max({gauge})"))
        )
        board.with_panel(status.datasource(SOURCE).span(24 // len(STATUSES)).height(3))
    for row, panels in ROWS.items():
        board.with_row(dashboard.Row(row))
        for title, unit, queries in panels:
            panel = (
                timeseries.Panel()
                .title(title)
                .unit(unit)
                .datasource(SOURCE)
                .span(24 // len(panels))
                .height(8)
            )
            if row != "Effect":  # An uplift may be negative.
                panel.min(0)
            for ref, (legend, expression) in zip("ABCD", queries.items(), strict=False):
                panel.with_target(
                    prometheus.Dataquery().ref_id(ref).expr(expression).legend_format(legend)
                )
            board.with_panel(panel)
    return JSONEncoder(sort_keys=True, indent=1).encode(board.build()) + "\n"


if __name__ == "__main__":
    JSON_FILE.write_text(build())
