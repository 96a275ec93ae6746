"""A campaign's decisions as the next log: `idum train` takes the file as it is."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import polars as pl
import sqlalchemy as sa

from idum.allocation.money import UNIT
from idum.bundle.files import Bundle
from idum.bundle.store import Store
from idum.errors import Conflict
from idum.features.logged import as_logged
from idum.features.schema import Feature
from idum.tables import values
from idum.tables.campaign_logs import DEFAULT_NAMES, OFFER, OUTCOME, USER
from idum.tables.export_columns import DECIDED, DISCOUNT, PREFIX, PROPENSITY, chance_column
from idum_service.campaigns.campaign import Campaign
from idum_service.campaigns.ledger.storage import Ledger
from idum_service.campaigns.policy.reconsideration import first_chances
from idum_service.campaigns.reporting.completeness import Reports
from idum_service.campaigns.reporting.next_command import next_steps
from idum_service.database.tables import decisions

PAGE_ROWS = 20_000
MOST_FIELDS = 1_000
"""Beside the model's features. Callers who send more are using names as values."""
_READ = {
    "user_id": pl.String,
    "features": pl.String,
    "offer": pl.String,
    "outcome": pl.Float64,
    "chances": pl.String,
    "charged": pl.Int64,
    "granted": pl.Int64,
    "reported_cost": pl.Int64,
    "reason": pl.String,
    "model": pl.String,
    "decided": pl.Float64,
    "reconsidered": pl.Boolean,
}
_CHANCE = PREFIX + "received_chance"
_field_names = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Names(NamedTuple):
    """What the model's own log calls its columns, and control."""

    id: str
    treatment: str
    outcome: str
    control: str
    propensity: str
    cost: str


@dataclass(frozen=True)
class Export:
    """It has every field that was sent. Deleted users are left out of a log."""

    ledger: Ledger
    store: Store
    campaign: Campaign
    bundle: Bundle | None
    """None for a campaign with no model."""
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
            # Outcomes that were declared final are read as they will be when their windows close.
            declared = campaign.state.final_until
            closes = declared and declared + campaign.terms.outcome_window.total_seconds() + 1e-3
            reports = Reports.read(connection, campaign, max(ledger.clock(), closes))
        bundle = store.open(campaign.model) if campaign.model else None
        refusal = reports.refusal(closed_only=True)
        if refusal and not everything:
            raise Conflict(f"This log would teach a false effect. {refusal.cause}")
        if not (reports.has_outcomes or everything):
            raise Conflict(
                "No outcomes have been recorded, so there is no log to learn from. Send them with "
                "`campaign outcomes`, or write the decisions alone with --all (?all=true)."
            )
        trusted = reports.has_outcomes and not refusal
        return cls(ledger, store, campaign, bundle, reports.until, everything, trusted)

    @property
    def features(self) -> Sequence[Feature]:
        return self.bundle.manifest.features if self.bundle else ()

    @cached_property
    def names(self) -> Names:
        given = DEFAULT_NAMES
        if self.bundle:
            columns = self.bundle.manifest.settings["columns"]
            given = {role: str(columns.get(role) or name) for role, name in given.items()}
        taken = [given["treatment"], given["outcome"], *(f.name for f in self.features)]
        id, propensity = (PREFIX * (name in taken) + name for name in (given["id"], PROPENSITY))
        cost = (self.bundle and self.bundle.manifest.settings["columns"].get("cost")) or DISCOUNT
        return Names(id, given["treatment"], given["outcome"], given["control"], propensity, cost)

    @property
    def costed_offers(self) -> list[str]:
        """Those whose real cost is known. With none, the log has no column for it."""
        state = self.campaign.state
        if state.costs_reported:
            return list(self.campaign.terms.offers)
        return self.campaign.terms.charged("on_redemption") * state.liability.checkout_asks

    @cached_property
    def other_fields(self) -> list[str]:
        """Those that the model does not read, but for any whose name has another use in a log."""
        sent: Counter[str] = Counter()
        for page in self._read("features"):
            kinds = Counter(tuple(_field_names(text or "{}")) for text in page["features"])
            for fields, users in kinds.items():
                sent.update(dict.fromkeys(fields, users))
        names = self.names
        roles = [names.id, names.treatment, names.outcome, names.propensity, names.cost]
        read = {feature.name for feature in self.features}
        return [
            name
            for name, _ in sent.most_common(MOST_FIELDS + len(read))
            if name not in read and values.is_name(name)
            if not (name.startswith(PREFIX) or values.names_like(name, roles))
        ]

    def next_steps(self, path: Path) -> list[str]:
        """What to tell a user who has written this log to `path`."""
        return next_steps(self, path)

    def batches(self) -> Iterator[pl.DataFrame]:
        """`pages`, under the names of the model's own log."""
        names = self.names
        renamed = {
            USER: names.id,
            OFFER: names.treatment,
            OUTCOME: names.outcome,
            _CHANCE: names.propensity,
        } | ({DISCOUNT: names.cost} if self.costed_offers else {})
        for page in self.pages():
            yield page.with_columns(pl.col(OFFER).fill_null(names.control)).rename(renamed)

    def pages(self) -> Iterator[pl.DataFrame]:
        """In the order decided, as `CampaignLog.rows`. The first is given even if it is empty."""
        return map(self._as_log, self._read(*_READ))

    def _read(self, *columns: str) -> Iterator[pl.DataFrame]:
        schema = {"serial": pl.Int64} | {name: _READ[name] for name in columns}
        query = sa.select(*decisions.c[tuple(schema)]).where(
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
            yield pl.DataFrame(list(map(tuple, rows)), schema, orient="row")
            if len(rows) < PAGE_ROWS:
                return
            after = rows[-1].serial

    def _chances(
        self, logged: str, offer: str | None, reason: str, reconsidered: bool
    ) -> dict[str, float]:
        chances: dict[str, float] = msgspec.json.decode(logged)
        if self.campaign.state.reconsidered and not reconsidered:
            return first_chances(chances, offer, reason, self.campaign.terms.holdout)
        return chances

    def _as_log(self, page: pl.DataFrame) -> pl.DataFrame:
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
        is_costed = pl.col("offer").is_null() | pl.col("offer").is_in(self.costed_offers)
        discount = pl.max_horizontal(
            "granted", "reported_cost", pl.when(closed & is_costed).then(0)
        )
        return page.select(
            pl.col("user_id").alias(USER),
            *as_logged(self.features, self.other_fields, records, page["decided"]),
            pl.col("offer").alias(OFFER),
            pl.when(closed)
            .then(pl.col("outcome").fill_null(0))
            .otherwise("outcome")
            .alias(OUTCOME),
            pl.Series(_CHANCE, received, pl.Float64),
            *(
                pl.Series(chance_column(offer), [chance[offer] for chance in chances], pl.Float64)
                for offer in offers
            ),
            (pl.col("charged") / UNIT).alias(f"{PREFIX}cost"),
            *[(discount / UNIT).alias(DISCOUNT)] * bool(self.costed_offers),
            pl.col("reason", "model").name.prefix(PREFIX),
            pl.from_epoch((pl.col("decided") * 1000).cast(pl.Int64), "ms").alias(DECIDED),
        )
