"""Find the rows of a log that a stored model learnt from, since they would flatter it."""

from dataclasses import replace

import numpy as np

from idum.arrays import Flags
from idum.bundle.files import FINGERPRINTS
from idum.errors import IdumError
from idum.metrics.results import Finding
from idum.model import Model
from idum.tables import Table
from idum_training.data.finding import new_finding
from idum_training.data.fingerprints import Fingerprints
from idum_training.data.log import Log

MOST_SEEN = 0.9
"""Of a log's rows. Past this it is the training log again, and what is left is an accident."""


def learnt_from(model: Model, table: Table, log: Log) -> Flags:
    """[rows]: which rows the model learnt from. A bundle of format 1 knows only its whole log."""
    bundle = model.scorer.bundle
    if bundle.manifest.features != log.features:
        log = replace(
            log, features=bundle.manifest.features, x=model.scorer.encoder.frame(table.read())
        )
    if log.checksum() == bundle.manifest.data_sha256:
        return np.ones(len(log.y), bool)
    if FINGERPRINTS not in bundle.manifest.checksums:
        return np.zeros(len(log.y), bool)
    return Fingerprints.from_bytes(bundle.read(FINGERPRINTS)).found_in(log.fingerprints())


def leaving_out(seen: Flags) -> Finding:
    """The finding that the rows marked `seen` are left out. Raise if they are nearly all."""
    if seen.mean() > MOST_SEEN:
        raise IdumError(
            f"The model learnt from this log ({seen.sum():,} of its {len(seen):,} rows), so it "
            "would flatter the model. Use a later or held-out log."
        )
    return new_finding(
        "learnt_rows",
        f"The model learnt from {seen.sum():,} of these rows, which would flatter it. "
        f"It is judged on the other {(~seen).sum():,}.",
    )
