"""Find the rows of a log that a stored model learnt from, since they would flatter it."""

from dataclasses import replace

import numpy as np

from idum.arrays import Flags, Floats, Matrix
from idum.bundle.files import FINGERPRINTS
from idum.bundle.lineage import Lineage
from idum.errors import IdumError
from idum.metrics.results import Finding
from idum.model import Model
from idum.tables import Table
from idum_training.data.arms import Arms
from idum_training.data.experiment import Experiment
from idum_training.data.finding import new_finding
from idum_training.data.fingerprints import Fingerprints, read_fingerprints
from idum_training.data.log import Log

MOST_SEEN = 0.9
"""Of a log's rows. Past this it is the training log again, and what is left is an accident."""


class Memory:
    """What a bundle records of the rows that its model learnt from."""

    def __init__(self, model: Model) -> None:
        bundle = model.scorer.bundle
        self._manifest = bundle.manifest
        self._lineage = Lineage.of(bundle)
        known = FINGERPRINTS in bundle.manifest.checksums
        self._logs = read_fingerprints(bundle.read(FINGERPRINTS)) if known else []

    def recorded(self, log: Experiment) -> Flags:
        """[rows]: those that its lineage names. With none, all but the decisions made since."""
        decided = log.about["decided"].fill_null(0).to_numpy()
        if self._lineage is None:
            return decided <= self._manifest.created.timestamp() * 1_000
        if log.file is None:
            return decided <= self._lineage.campaigns.get(log.campaign, -1)
        checksums = [file.sha256 for file in self._lineage.files if file.path]
        return np.full(len(decided), log.file.sha256 in checksums)

    def copied(self, x: Matrix, arms: Arms, y: Floats) -> Flags:
        """[rows]: those that its fingerprints show. `x` is as the model reads the rows."""
        theirs = Fingerprints.of_rows(self._manifest.features, x, arms, y)
        return np.any([np.zeros(len(y), bool), *(log.found_in(theirs) for log in self._logs)], 0)


def learnt_from(model: Model, table: Table, log: Log) -> Flags:
    """[rows]: which rows the model learnt from. A bundle of format 1 knows only its whole log."""
    manifest = model.manifest
    if manifest.features != log.features:
        log = replace(log, features=manifest.features, x=model.scorer.encoder.frame(table.read()))
    if log.checksum() == manifest.data_sha256:
        return np.ones(len(log.y), bool)
    return Memory(model).copied(log.x, log.arms, log.y)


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
