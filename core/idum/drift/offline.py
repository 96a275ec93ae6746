"""The service's drift report for a file of users, and its page."""

import math

import numpy as np

from idum.bundle.drift_reference import Channel
from idum.bundle.manifest import Manifest
from idum.drift.binning import Binner, Counts, outputs_of
from idum.drift.detection import DriftReport, judge
from idum.features.schema import Feature
from idum.pages import render
from idum.scoring.scorer import Scorer
from idum.tables import Table, dates
from idum.tables.reading import BATCH_ROWS

SCORED_ONE_IN = 50
"""Every row's features are counted. In a large file, a sample is enough to show the scores."""
HEADLINES = {
    "insufficient_data": "There are too few users to judge.",
    "stable": "These users are like those that the model learnt from.",
    "benign": "Some features have moved, but none that the model depends on.",
    "drifted": "These users differ in ways that change the model's predictions.",
}


def count_table(scorer: Scorer, table: Table) -> Counts:
    """The histograms of a table's users, a batch at a time."""
    binner = Binner(scorer.manifest.drift)
    counts = []
    stride = 0
    scorer.encoder.settle_moment(table)
    for first_row, batch in table.batches():
        matrix = scorer.encoder.frame(batch, first_row)
        stride = stride or (SCORED_ONE_IN if len(batch) > 0.9 * BATCH_ROWS else 1)
        sample = np.random.default_rng(first_row).permutation(len(matrix))[::stride]
        counts.append(binner(matrix, outputs_of(scorer(matrix[sample]))))
    return np.sum(counts, 0)


def report(manifest: Manifest, counts: Counts) -> DriftReport:
    return {"model": manifest.version, **judge(manifest.drift, counts)}


def page(manifest: Manifest, counts: Counts) -> str:
    """The drift report as HTML, with the histogram of each feature that moved."""
    result = report(manifest, counts)
    starts = Binner(manifest.drift).starts
    bins = {
        feature.name: [
            (label, then / sum(channel.counts), now / result["rows"])
            for label, then, now in zip(
                _labels(channel, feature), channel.counts, counts[start:], strict=False
            )
            if then or now
        ]
        for feature, channel, start in zip(manifest.features, manifest.drift, starts, strict=False)
        if result["features"][feature.name]["drifted"]
    }
    return render(
        "idum.pages", "drift.html", drift=result, headline=HEADLINES[result["status"]], bins=bins
    )


def _labels(channel: Channel, feature: Feature) -> list[str]:
    if feature.categories:
        return [*feature.categories, "(other)", "(missing)"]

    def shown(edge: float) -> str:
        if feature.ageing:
            return f"{edge:,.6g} days ago"
        return dates.written(math.floor(edge)) if feature.date else f"{edge:,.6g}"

    highest = [f"over {shown(edge)}" for edge in channel.edges[-1:]] or ["any value"]
    return [*(f"up to {shown(edge)}" for edge in channel.edges), *highest, "(missing)"]
