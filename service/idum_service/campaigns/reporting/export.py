"""A campaign's decisions as the next log: `idum train` takes the file as it is."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec
import polars as pl
import sqlalchemy as sa

from idum.allocation.money import UNIT
from idum.bundle.manifest import Manifest
from idum.bundle.store import Store
from idum.errors import Conflict
from idum.features.logged import as_logged
from idum.tables.export_columns import PREFIX, PROPENSITY, chance_column
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.ledger.storage import Ledger
from idum_service.campaigns.policy.reconsideration import first_chances
from idum_service.campaigns.reporting.completeness import Reports
from idum_service.database.tables import decisions

PAGE_ROWS = 20_000
_READ = {
    "serial": pl.Int64,
    "user_id": pl.String,
    "features": pl.String,
    "offer": pl.String,
    "outcome": pl.Float64,
    "chances": pl.String,
    "charged": pl.Int64,
    "reason": pl.String,
    "model": pl.String,
    "decided": pl.Float64,
    "reconsidered": pl.Boolean,
}


@dataclass(frozen=True)
class Export:
    """Its columns have the names of the model's own log. Deleted users are left out of a log."""

    ledger: Ledger
    campaign: Campaign
    manifest: Manifest
    until: float
    """The outcomes of decisions up to this time are final."""
    everything: bool
    """The whole ledger: also open windows (their outcome is blank) and deleted users."""
    absent_is_zero: bool
    """False if no outcome was sent, or a group's are missing: `everything` then has blanks."""

    @classmethod
    def of(cls, ledger: Ledger, store: Store, name: str, everything: bool = False) -> Self:
        with ledger.database.reading() as connection:
            campaign = ledger.read(connection, name)
            reports = Reports.read(connection, campaign, ledger.clock())
        manifest = store.open(campaign.model).manifest
        refusal = reports.refusal(closed_only=True)
        if refusal and not everything:
            raise Conflict(f"This log would teach a false effect. {refusal.cause}")
        if not (reports.has_outcomes or everything):
            raise Conflict(
                "No outcomes have been recorded, so there is no log to learn from. Send them with "
                "`campaign outcomes`, or write the decisions alone with --all (?all=true)."
            )
        trusted = reports.has_outcomes and not refusal
        return cls(ledger, campaign, manifest, reports.until, everything, trusted)

    def train_command(self, path: Path) -> str:
        manifest = self.manifest
        flags = {
            "treatment": manifest.treatment,
            "control": manifest.control,
            "outcome": manifest.outcome,
            "id": self.id_column,
            "propensity": self.propensity_column,
        }
        words = [part for flag, text in flags.items() for part in (f"--{flag}", text)]
        words += ["--lower-is-better"] * manifest.lower_is_better
        return shlex.join(["idum", "train", str(path), *words])

    @property
    def id_column(self) -> str:
        return self._free(self.manifest.settings["columns"]["id"] or "id")

    @property
    def propensity_column(self) -> str:
        return self._free(PROPENSITY)

    def _free(self, name: str) -> str:
        taken = [
            self.manifest.treatment,
            self.manifest.outcome,
            *(f.name for f in self.manifest.features),
        ]
        return PREFIX + name if name in taken else name

    def batches(self) -> Iterator[pl.DataFrame]:
        """In the order decided. The first is given even if it is empty."""
        query = sa.select(*decisions.c[tuple(_READ)]).where(
            decisions.c.campaign + 0 == self.campaign.id
        )
        if not self.everything:
            query = query.where(decisions.c.decided <= self.until, decisions.c.user_id.is_not(None))
        after = 0
        while True:
            with self.ledger.database.reading() as connection:
                rows = connection.execute(
                    query.where(decisions.c.serial > after).order_by("serial").limit(PAGE_ROWS)
                ).all()
            yield self._as_log(pl.DataFrame(list(map(tuple, rows)), _READ, orient="row"))
            if len(rows) < PAGE_ROWS:
                return
            after = rows[-1].serial

    def _chances(
        self, logged: str, offer: str | None, reason: str, reconsidered: bool
    ) -> dict[str, float]:
        if self.campaign.state.reconsidered and not reconsidered:
            return first_chances(json.loads(logged), offer, reason, self.campaign.terms.holdout)
        return json.loads(logged)

    def _as_log(self, page: pl.DataFrame) -> pl.DataFrame:
        manifest = self.manifest
        offers = list(self.campaign.terms.offers)
        records = [msgspec.json.decode(text or "{}") for text in page["features"]]
        kinds = page.select("chances", "offer", "reason", "reconsidered").rows()
        known = {kind: self._chances(*kind) for kind in set(kinds)}
        chances = [known[kind] for kind in kinds]
        received = [
            chance[offer] if offer else 1 - sum(chance.values())
            for chance, offer in zip(chances, page["offer"], strict=True)
        ]
        closed = (pl.col("decided") <= self.until) & self.absent_is_zero
        return page.select(
            pl.col("user_id").alias(self.id_column),
            *as_logged(manifest.features, records, page["decided"]),
            pl.col("offer").fill_null(manifest.control).alias(manifest.treatment),
            pl.when(closed)
            .then(pl.col("outcome").fill_null(0))
            .otherwise("outcome")
            .alias(manifest.outcome),
            pl.Series(self.propensity_column, received, pl.Float64),
            *(
                pl.Series(chance_column(offer), [chance[offer] for chance in chances], pl.Float64)
                for offer in offers
            ),
            (pl.col("charged") / UNIT).alias(f"{PREFIX}cost"),
            pl.col("reason", "model").name.prefix(PREFIX),
            pl.from_epoch((pl.col("decided") * 1000).cast(pl.Int64), "ms").alias(
                f"{PREFIX}decided"
            ),
        )
