"""Find the features whose link to the effect is not the same in every environment.

A cause of the effect keeps its link wherever the users come from. A feature that only *follows*
the response does not, and it shows in two ways: its slope on the effect moves between environments
(Cochran's Q), or its correlation with the true causes does. The second is far easier to see, since
no outcome's noise is in it, but harmless shifts move correlations too. So moving correlations only
name suspects, and a suspect stays if it says something of the effect that the others do not.
"""

import numpy as np

from idum.arrays import Integers
from idum_training.data.log import Log
from idum_training.models.inputs import Inputs
from idum_training.nuisance.estimates import Nuisance
from idum_training.stability.links import unstable_columns
from idum_training.stability.regressions import ArmSample
from idum_training.stability.suspects import moving_features

ALPHA = 0.01
"""The probability that one family of tests flags anything when nothing moves."""
FEWEST_ROWS = 200
MOST_ROWS = 300_000
REASONS = {
    "slope": "its link to the effect changes between environments",
    "echo": (
        "it echoes the effect that other features explain, more in some environments than in others"
    ),
}


def unstable_features(log: Log, nuisance: Nuisance, group: Integers) -> dict[str, str]:
    """Each unstable feature's name, and why. At least one feature is always left."""
    reads_environment = log.reads_environment
    log = log.without([log.roles.environment or ""])
    if not log.features:
        return {}
    rows = np.random.default_rng(0).permutation(len(group))[:MOST_ROWS]
    rows = np.sort(rows[np.bincount(group[rows])[group[rows]] >= FEWEST_ROWS])
    group = np.unique(group[rows], return_inverse=True)[1]
    if len(rows) == 0 or group.max() == 0:
        return {}
    inputs = Inputs(log.x, log.categorical)
    z = inputs.of(log.x[rows]).numpy()
    owner = inputs.owner.numpy()
    suspects = moving_features(z, group, owner, ALPHA)

    found: dict[str, str] = {}
    for arm in range(1, len(log.arms.sizes)):
        effects, weight = (array[rows] for array in nuisance.contrast(arm))
        both = (
            np.minimum(*(np.bincount(group, log.arm[rows] == a) for a in (0, arm)))
            >= FEWEST_ROWS / 10
        )
        kept = (weight > 0) & both[group]
        if both.sum() >= 2:
            sample = ArmSample(
                z.T[:, kept].copy().T,  # Column by column in memory, as the tests read it.
                np.unique(group[kept], return_inverse=True)[1],
                effects[kept],
                weight[kept],
            )
            alpha = ALPHA / len(log.arms.names)
            for column, why in unstable_columns(sample, np.isin(owner, suspects), alpha).items():
                # A model that reads the region can learn a cause that acts differently in each.
                if owner[column] in suspects or not reads_environment:
                    found.setdefault(log.features[owner[column]].name, REASONS[why])
    return found if len(found) < len(log.features) else {}
