"""Audit each of several logs on its own, since each gave out its offers in its own way."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from idum.bundle.lineage import LogFile
from idum.errors import IdumError, listed, quoted
from idum.tables import Table, find_column, values
from idum.tables.export_columns import DECIDED
from idum.tables.ids import canonical_ids, user_ids
from idum_training.audit.design import Design, read_design
from idum_training.audit.leaks import refuse_leaks
from idum_training.audit.summary import design_findings
from idum_training.data import folds
from idum_training.data.amounts import checked_amounts
from idum_training.data.experiment import Experiment, about_rows, decided_at, restricted
from idum_training.data.log import read_log
from idum_training.data.roles import Roles

SAID_OF_THE_WHOLE = ("arm_sizes", "small_arm", "repeated_ids", "amounts", "untried_amounts")
"""Kinds of finding that are made again of the joined log."""


def spelled_as_in_any(tables: Sequence[Table], roles: Roles) -> Roles:
    """A column that a flag names must be in one log at least. The first gives its spelling."""
    columns: list[str] = []
    for table in tables:
        columns += [name for name in table.columns if not find_column(name, columns)]
    header = Table(pl.DataFrame(schema=columns))
    header.name = "The logs' header"
    spelled = roles.spelled_as_in(header)
    return replace(spelled, amounts=checked_amounts(roles.amounts) if roles.amounts else None)


def log_file(table: Table, store: Path) -> LogFile:
    """What a bundle records of a log, so that it can be read again."""
    file = LogFile.of(table, store)
    if (
        DECIDED in table.columns
        and (decided := decided_at(table.only([DECIDED]).read())) is not None
    ):
        file.last_decided = decided.max()  # type: ignore[assignment]
    return file


def audit_each(
    tables: Sequence[Table],
    files: Sequence[LogFile],
    roles: Roles,
    seed: int,
    progress: Callable[[str], None],
) -> list[Experiment]:
    """An error names the log that caused it."""
    names = [
        table.path.name if table.path else f"log {place}" for place, table in enumerate(tables, 1)
    ]
    uses = Counter(names)
    experiments = []
    for place, (name, table, file) in enumerate(zip(names, tables, files, strict=True), 1):
        name = name if uses[name] == 1 else f"{name} ({place})"
        progress(f"Auditing {name}")
        try:
            table = table.in_memory()
            experiments.append(as_experiment(name, file, table, _audited(table, roles, seed)))
        except IdumError as error:
            raise IdumError(f"In {quoted(name)}: {error}") from None
    _refuse_mixed_outcomes(experiments, roles)
    _refuse_copies(experiments)
    return experiments


def _audited(table: Table, roles: Roles, seed: int) -> Design:
    log = read_log(table, roles.among(table.columns)).shuffled()
    refuse_leaks(log)
    design = read_design(log, folds.by_user(log, seed), seed)
    design.refuse_opposite_signs(would_spend=True)
    return design


def as_experiment(name: str, file: LogFile, table: Table, design: Design) -> Experiment:
    """In the table's order. An arm that a row had next to no chance of has the chance 0."""
    log = design.log
    in_order = np.argsort(log.source_row)
    nuisance = design.nuisance
    possible = nuisance.possible
    open_to = np.column_stack([possible.any(1), possible])
    chances = restricted(nuisance.propensity, open_to, log.arm)
    received = chances[np.arange(len(chances)), log.arm]
    estimated = nuisance.propensity[np.arange(len(chances)), log.arm].clip(1e-12)
    received_chance = np.where(received < 1, received * nuisance.chance / estimated, 1).clip(max=1)

    frame = table.read()
    spelt = log.roles
    never_read = {*spelt.named} - {feature.name for feature in log.features}

    def labels(column: str | None) -> pl.Series | None:
        return None if column is None else values.labels(frame[column])

    return Experiment(
        name=name,
        frame=frame.drop(pl.selectors.by_name(never_read)),
        features=log.features,
        arms=replace(log.arms, received=log.arm[in_order]),
        y=log.y[in_order],
        chances=chances[in_order],
        received_chance=received_chance[in_order],
        about=about_rows(
            len(frame),
            user=None if spelt.id is None else canonical_ids(user_ids(frame[spelt.id])),
            cluster=labels(spelt.cluster),
            environment=labels(spelt.environment),
            decided=decided_at(frame),
        ),
        file=file,
        cost=None if log.cost is None else log.cost[in_order],
        findings=[
            finding
            for finding in (*log.findings, *design_findings(design))
            if finding["kind"] not in SAID_OF_THE_WHOLE
        ],
    )


def _refuse_mixed_outcomes(experiments: Sequence[Experiment], roles: Roles) -> None:
    yes_or_no = [each.name for each in experiments if np.isin(each.y, (0, 1)).all()]
    if amounts := yes_or_no and [each.name for each in experiments if each.name not in yes_or_no]:
        raise IdumError(
            f"Column {quoted(roles.outcome)} is yes or no in {listed(yes_or_no)}, and an amount in "
            f"{listed(amounts)}. Logs that are learnt from together need one kind of outcome."
        )


def _refuse_copies(experiments: Sequence[Experiment]) -> None:
    """The same log twice would make every interval too narrow."""
    seen: dict[tuple[bytes, bytes], str] = {}
    for each in experiments:
        first = seen.setdefault((each.y.tobytes(), each.arms.received.tobytes()), each.name)
        if first != each.name:
            raise IdumError(f"{listed([first, each.name])} hold the same rows. Name each log once.")
