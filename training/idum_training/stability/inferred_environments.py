"""Stand-ins for environments, for a log that has none."""

import numpy as np
from scipy.cluster.vq import kmeans, vq

from idum.arrays import Integers
from idum_training.data.log import Log
from idum_training.models.inputs import Inputs

ENVIRONMENTS = 4
SAMPLE_ROWS = 5_000


def inferred_environments(log: Log, seed: int) -> Integers:
    """[rows]: each row's group of similar users, by k-means on the network's input columns."""
    z = Inputs(log.x, log.categorical).of(log.x).numpy()
    centres, _ = kmeans(z[:: 1 + len(z) // SAMPLE_ROWS], ENVIRONMENTS, iter=3, rng=seed)
    return vq(z, centres)[0].astype(np.int64)
