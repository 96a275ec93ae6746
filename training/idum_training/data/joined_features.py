"""Put the features of several logs side by side. A log that lacks one has gaps in it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import polars as pl

from idum.errors import IdumError, listed, quoted
from idum.features.schema import MOST_CATEGORIES, Feature, describe, describe_all
from idum.metrics.results import Finding
from idum.tables import dates, find_column, values
from idum.tables.dates import AS_OF
from idum_training.data.experiment import DAY, Experiment
from idum_training.data.finding import new_finding


@dataclass(frozen=True)
class JoinedFeatures:
    """Every column that is a feature in some log, under the name that it first had."""

    features: list[Feature]
    frame: pl.DataFrame
    findings: list[Finding]

    @classmethod
    def of(cls, experiments: Sequence[Experiment]) -> Self:
        names: list[str] = []
        for experiment in experiments:
            earlier = [*names]
            names += [f.name for f in experiment.features if not find_column(f.name, earlier)]
        if not names:
            raise IdumError("The logs have no feature to tell users apart by.")
        joined = [_JoinedColumn.of(name, experiments) for name in names]
        frame = pl.DataFrame([column.cells for column in joined])
        if any(feature.date for each in experiments for feature in each.features):
            frame = frame.with_columns(pl.concat(map(_moments, experiments)).alias(AS_OF))
        features = describe_all(frame, [each.cells.name for each in joined if each.categorical])
        optional = {
            find_column(f.name, names) for each in experiments for f in each.features if f.optional
        }
        return cls(
            [f.model_copy(update={"optional": f.optional or f.name in optional}) for f in features],
            frame,
            [finding for column in joined for finding in column.findings],
        )


@dataclass(frozen=True)
class _JoinedColumn:
    cells: pl.Series
    categorical: bool
    findings: list[Finding]

    @classmethod
    def of(cls, name: str, experiments: Sequence[Experiment]) -> Self:
        """Where logs disagree on its kind, the latest is right: it shows what callers send."""
        found = [_found_in(name, experiment) for experiment in experiments]
        present = [each for each in found if each]
        few = all(
            feature.kind == "category" or cells.n_unique() <= MOST_CATEGORIES
            for cells, feature in present
        )
        coded = few and any(feature.kind == "category" for _, feature in present)
        latest = present[-1][1] if present else None
        kept = [
            each[0] if each and latest and (coded or _same_kind(each[1], latest)) else None
            for each in found
        ]
        categorical = coded or (latest is not None and latest.kind == "category")
        plain = not categorical and all(c is None or c.dtype.is_numeric() for c in kept)
        kind = pl.Float64 if plain else pl.String
        parts = [
            pl.repeat(None, len(experiment.y), dtype=kind, eager=True)
            if cells is None
            else (cells.cast(kind) if plain else _as_text(cells, categorical))
            for cells, experiment in zip(kept, experiments, strict=True)
        ]
        findings = []
        if lacking := [e.name for e, cells in zip(experiments, kept, strict=True) if cells is None]:
            message = (
                f"Column {quoted(name)} is absent from {listed(lacking, 3)}, or holds another kind "
                "of value there. It is learnt from the other logs, and callers may leave it out."
            )
            findings.append(new_finding("partial_feature", message, name))
        return cls(pl.concat(part.alias(name) for part in parts), categorical, findings)


def _as_text(cells: pl.Series, categorical: bool) -> pl.Series:
    if cells.dtype.is_numeric() and not categorical:  # `labels` is slow on measurements.
        return cells.cast(pl.Float64).cast(pl.String)
    return values.labels(cells)


def _found_in(name: str, experiment: Experiment) -> tuple[pl.Series, Feature] | None:
    """The column and its kind. It need not be a feature there: it may never vary."""
    spelt = find_column(name, experiment.frame.columns)
    if spelt is None or not experiment.frame[spelt].count():
        return None
    cells = experiment.frame[spelt]
    with suppress(IdumError):
        return cells, next((f for f in experiment.features if f.name == spelt), None) or describe(
            cells
        )
    return None


def _same_kind(one: Feature, other: Feature) -> bool:
    return (one.kind, one.date) == (other.kind, other.date)


def _moments(experiment: Experiment) -> pl.Series:
    """[rows]: when the dates were taken, so that each log's ages are counted from its own day."""
    if column := find_column(AS_OF, experiment.frame.columns):
        return values.labels(experiment.frame[column]).alias(AS_OF)
    ends = [feature.ageing.end for feature in experiment.features if feature.ageing]
    if not ends and len(decided := experiment.about["decided"].drop_nulls()):
        ends = [decided.to_numpy().max() / DAY]
    moment = dates.written(max(ends)) if ends else None
    return pl.repeat(moment, len(experiment.y), dtype=pl.String, eager=True).alias(AS_OF)
