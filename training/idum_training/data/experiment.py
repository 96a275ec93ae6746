"""One log among several, with every row's chance of every arm that it tried."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from idum.arrays import Flags, Floats, Integers
from idum.bundle.lineage import LogFile
from idum.errors import IdumError, listed, quoted
from idum.features.schema import Feature
from idum.metrics.results import Finding
from idum.tables import find_column, values
from idum.tables.campaign_logs import OFFER, OUTCOME, USER, CampaignLog
from idum.tables.export_columns import DECIDED, PREFIX, chance_column
from idum.tables.ids import canonical_ids
from idum_training.data.arms import Arms
from idum_training.data.columns import usable_features
from idum_training.data.finding import new_finding
from idum_training.data.roles import Roles

DAY = 86_400_000
"""In milliseconds."""


@dataclass(frozen=True)
class Experiment:
    """A log whose design is known. Its features are still raw, since logs may code them apart."""

    name: str
    frame: pl.DataFrame
    """The columns that could be features."""
    features: Sequence[Feature]
    """Those that would be, if this log were alone."""
    arms: Arms
    y: Floats
    chances: Floats
    """[rows, 1 + arms]. A row whose own arm has the chance 1 says nothing of any effect."""
    received_chance: Floats
    """[rows]: of the arm received. It may be logged where the others are only estimated."""
    about: pl.DataFrame
    """Each row's `user`, `cluster`, `environment`, and when it was `decided`; or else null."""
    findings: list[Finding] = field(default_factory=list)
    file: LogFile | None = None
    campaign: str = ""
    """If it is no file: the campaign whose decisions it holds."""
    cost: Floats | None = None
    """[rows]: what each row's offer really cost, and NaN where that is not known."""

    @classmethod
    def of_campaign(cls, log: CampaignLog, roles: Roles) -> Self:
        """It needs no audit: its chances are exact, and its fields were sent before the offer."""
        rows = log.rows
        offers = log.offers
        arm = rows[OFFER].replace_strict(offers, range(1, 1 + len(offers)), default=0)
        received = arm.to_numpy().astype(np.int64)
        offered = np.column_stack([rows[chance_column(offer)].to_numpy() for offer in offers])
        chances = np.column_stack([(1 - offered.sum(1)).round(12).clip(0), offered])
        chances = restricted(chances, chances > 0, received)
        results = filter(None, (roles.treatment, roles.outcome, roles.cost))
        taken = {find_column(name, rows.columns) for name in results}
        frame = pl.DataFrame(
            [each for each in rows if each.name not in taken and not each.name.startswith(PREFIX)]
        )
        features, unreadable = usable_features(frame, roles.among(frame.columns))
        findings = []
        if unreadable:
            message = f"The values sent for {listed(unreadable)} cannot be read, and are left out."
            findings.append(new_finding("unreadable", message, unreadable[0]))
        return cls(
            name=log.name,
            frame=frame.drop(pl.selectors.by_name(unreadable)),
            features=features,
            arms=Arms(values.label(roles.control) or "", tuple(offers), received),
            y=rows[OUTCOME].to_numpy(),
            chances=chances,
            received_chance=chances[np.arange(len(rows)), received],
            about=about_rows(len(rows), user=canonical_ids(rows[USER]), decided=decided_at(rows)),
            findings=findings,
            campaign=log.name,
            cost=log.discounts,
        )

    def filter(self, kept: Flags) -> Self:
        return replace(
            self,
            frame=self.frame.filter(kept) if self.frame.width else self.frame,
            arms=replace(self.arms, received=self.arms.received[kept]),
            y=self.y[kept],
            chances=self.chances[kept],
            received_chance=self.received_chance[kept],
            about=self.about.filter(kept),
            cost=None if self.cost is None else self.cost[kept],
        )

    def by_week(self) -> list[Self]:
        """A campaign that ran for long is several periods, since its effect may have moved."""
        decided = self.about["decided"].to_numpy()
        week = (decided - decided.min()) // (7 * DAY)
        if not week.any():
            return [self]
        first, *rest = (
            replace(self.filter(week == each), name=f"{self.name}, week {each + 1}")
            for each in np.unique(week)
        )
        return [first, *(replace(later, findings=[]) for later in rest)]

    def said(self) -> list[Finding]:
        """Its findings, each led by its name."""
        return [
            each | {"message": f"{quoted(self.name)}: {each['message']}"} for each in self.findings
        ]


def restricted(chances: Floats, open_to: Flags, received: Integers) -> Floats:
    """[rows, 1 + arms]: the chances, given that a row got one of the arms that were `open_to` it.

    A row that got any other arm is no evidence, and has the chance 1 of that arm.
    """
    got = np.eye(chances.shape[1], dtype=bool)[received]
    left = np.where((open_to & got).any(1, keepdims=True), chances * open_to, got)
    return left / left.sum(1, keepdims=True)


def about_rows(rows: int, **known: pl.Series | None) -> pl.DataFrame:
    """`Experiment.about`, from those of its columns that are known."""
    kinds = {"user": pl.String, "cluster": pl.String, "environment": pl.String, "decided": pl.Int64}
    return pl.DataFrame(
        pl.repeat(None, rows, dtype=kind, eager=True).alias(name)
        if (column := known.get(name)) is None
        else column.alias(name)
        for name, kind in kinds.items()
    )


def decided_at(frame: pl.DataFrame) -> pl.Series | None:
    """For a campaign's rows: when each was decided, in milliseconds since 1970."""
    if DECIDED not in frame.columns:
        return None
    if frame[DECIDED].dtype == pl.Datetime:
        return frame[DECIDED].dt.epoch("ms")
    with suppress(IdumError):  # A spreadsheet may have rewritten the column.
        days = values.numbers(frame[DECIDED], reader=values.moment)
        return pl.Series(days * DAY, nan_to_null=True).round().cast(pl.Int64)
    return None
