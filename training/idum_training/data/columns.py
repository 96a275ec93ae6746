"""Sort a log's free columns into features, and those that are left out but still watched."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from idum.arrays import Indices
from idum.errors import IdumError, quoted
from idum.features.schema import MOST_CATEGORIES, Feature, describe, describe_all
from idum.metrics.results import Finding
from idum.tables import find_column, values
from idum.tables.export_columns import PREFIX
from idum_training.data.environments import is_period
from idum_training.data.finding import new_finding
from idum_training.data.roles import Roles

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key)$|^(index|row|unnamed: \d+)$)|[a-z]I[dD]$")


@dataclass(frozen=True)
class Column:
    """One column of a log, for the audit."""

    name: str
    cells: NDArray[np.floating[Any]]
    """[rows]: numbers, or a code for each category. NaN is missing."""
    categorical: bool
    use: Literal["feature", "ignored", "id_like"] = "feature"

    def take(self, rows: Indices | slice) -> Self:
        return replace(self, cells=self.cells[rows])


def choose_features(frame: pl.DataFrame, roles: Roles) -> tuple[list[Feature], list[Finding]]:
    """The features, and why each other free column is not one."""
    features, findings = _sorted_columns(frame, roles)
    if not features:
        reasons = "".join(f" {finding['message']}" for finding in findings)
        raise IdumError(f"The log has no feature to tell users apart by.{reasons}")
    return features, findings


def usable_features(frame: pl.DataFrame, roles: Roles) -> tuple[list[Feature], list[str]]:
    """Where nobody is there to correct a column: the features, and the columns that are refused."""
    with suppress(IdumError):
        return _sorted_columns(frame, roles)[0], []
    unreadable = []
    for column in frame:
        try:
            describe(column, column.name in roles.categorical)
        except IdumError:
            unreadable.append(column.name)
    readable = pl.DataFrame([column for column in frame if column.name not in unreadable])
    return _sorted_columns(readable, roles.among(readable.columns))[0], unreadable


def _sorted_columns(frame: pl.DataFrame, roles: Roles) -> tuple[list[Feature], list[Finding]]:
    def judge(feature: Feature) -> Feature | Finding:
        if feature.name == roles.environment:  # Callers need not send it.
            return feature.model_copy(update={"optional": True})
        return (
            feature.name not in roles.keep and _useless(frame[feature.name], feature)
        ) or feature

    taken = {*roles.named}
    if roles.environment and (
        roles.environment in roles.keep or not is_period(frame[roles.environment])
    ):
        taken.remove(roles.environment)
    taken |= {*roles.ignore}
    free = [name for name in frame.columns if name not in taken and not name.startswith(PREFIX)]
    environment = frame[roles.environment] if roles.environment else None
    described = describe_all(
        frame[free], [*roles.categorical, roles.environment or ""], environment
    )
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        judged = list(pool.map(judge, described))
    features = [each for each in judged if isinstance(each, Feature)]
    return features, [each for each in judged if not isinstance(each, Feature)]


def side_columns(
    frame: pl.DataFrame, roles: Roles, features: Sequence[Feature]
) -> tuple[Column, ...]:
    """Columns with no role that are no feature, and features whose rarer categories are joined."""
    read = {find_column(feature.name, frame.columns): feature for feature in features}
    found = []
    for column in frame:
        feature = read.get(column.name)
        whole = feature is not None and len(feature.categories) < MOST_CATEGORIES
        if not (whole or column.name in roles.named or column.name.startswith(PREFIX)):
            with suppress(IdumError):  # A column of lists, say, is left out for good reason.
                found.append(_side_column(column, is_feature=feature is not None))
    if roles.id is not None:  # The number in an id such as u1042 may say how old the account is.
        digits = values.labels(frame[roles.id]).str.extract(r"^\D*(\d+)(?:\.0+)?$")
        if not digits.has_nulls():
            found.append(Column(roles.id, digits.cast(pl.Float64).to_numpy(), False, "id_like"))
    return tuple(found)


def _side_column(column: pl.Series, is_feature: bool) -> Column:
    cells = values.labels(column)
    if not is_feature and not _is_text(cells):
        cells = pl.Series(column.name, values.numbers(column), nan_to_null=True)
    categorical = cells.dtype == pl.String
    codes = (cells.rank("dense") - 1 if categorical else cells).cast(pl.Float64).to_numpy()
    use: Any = "feature" if is_feature else "id_like" if _id_like(cells) else "ignored"
    return Column(column.name, codes, categorical, use)


def _is_text(labels: pl.Series) -> bool:
    try:
        values.numbers(labels.unique())
    except IdumError:
        return True
    return False


def _useless(column: pl.Series, feature: Feature) -> Finding | None:
    """Why the column should be no feature, if it is constant or looks like an id."""
    name = quoted(column.name)
    if feature.kind == "category":
        cells = values.labels(column).alias(column.name)
    else:
        cells = pl.Series(column.name, feature.numbers(column), nan_to_null=True)
    if cells.min() == cells.max() and cells.n_unique() == 1:
        return new_finding(
            "constant", f"Column {name} never varies, so it is left out.", column.name
        )
    if not _id_like(cells):
        return None
    message = (
        f"Column {name} looks like an id ({cells.n_unique():,} distinct values), so it is left "
        "out. Name it with --id if it is the user's, or with --keep if it is a feature."
    )
    return new_finding("id_like", message, column.name)


def _id_like(cells: pl.Series) -> bool:
    """Whether the values, text or numbers, name rows more than they describe them."""
    numeric = cells.dtype != pl.String
    if numeric and (cells.head(1_000) % 1 != 0).any():  # No id has a fraction.
        return False
    distinct = cells.n_unique()
    if distinct <= MOST_CATEGORIES:
        return False
    if not numeric:
        return distinct > len(cells) / 10
    numbers = cells.drop_nulls().to_numpy()
    # No measurement fills a range of whole numbers this densely without ever repeating.
    serial = distinct == len(cells) and np.ptp(numbers) < 5 * len(cells)
    return bool((numbers % 1 == 0).all() and (serial or _ID_NAME.search(cells.name)))
