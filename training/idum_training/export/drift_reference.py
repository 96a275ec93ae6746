"""Count the training users into the bins against which later users are judged."""

import numpy as np
import torch

from idum.arrays import Floats
from idum.bundle.drift_reference import Channel, Kind
from idum.drift.binning import Binner, outputs_of
from idum.scoring.scorer import Scores
from idum_training.data.log import Log
from idum_training.export.served import ServedModel

REFERENCE_ROWS = 200_000
SCORED_ROWS = 40_000


def drift_reference(log: Log, served: ServedModel, dependence: Floats) -> list[Channel]:
    """A histogram of each feature and each output. `dependence` is as `importance` gives it."""
    x = log.x[np.random.default_rng(1).permutation(len(log.x))[:REFERENCE_ROWS]]
    parts = zip(*(served(part) for part in torch.tensor(x[:SCORED_ROWS]).split(2_048)), strict=True)
    scores = Scores.from_outputs([torch.cat(part).numpy() for part in parts])
    channels = [
        (
            Channel.of_categories("feature", feature.name, len(feature.categories))
            if feature.kind == "category"
            else Channel.of_numbers("feature", feature.name, column)
        ).model_copy(update={"dependence": float(depends)})
        for feature, column, depends in zip(log.features, x.T, dependence, strict=True)
    ]
    channels += [
        _of_output("uplift", arm, column)
        for arm, column in zip(log.arms.names, scores.uplift.T, strict=True)
    ]
    assert scores.representation is not None
    channels += [
        _of_output("representation", str(axis), column)
        for axis, column in enumerate(scores.representation.T)
    ]
    channels.append(Channel.of_categories("ood", "ood", 1))
    binner = Binner(channels)
    counts = np.split(binner(x, outputs_of(scores)), binner.starts[1:-1])
    return [
        channel.model_copy(update={"counts": tuple(bins.tolist())})
        for channel, bins in zip(channels, counts, strict=True)
    ]


def _of_output(kind: Kind, name: str, column: Floats) -> Channel:
    """Bins for one output. It is rounded first, so that no edge parts users who are equal."""
    step = 1e-3 * float(column.std()) + 1e-5 * float(np.abs(column).max()) + 1e-12
    rounded = np.round(column / step) * step
    return Channel.of_numbers(kind, name, rounded)
