"""What a campaign remembers between calls. It is stored as JSON in the campaign's row."""

import secrets
from collections.abc import Collection
from typing import Literal, Self

import msgspec

from idum.allocation.calibration import calibrations
from idum.bundle.arms import find_arm
from idum.bundle.files import HELD_OUT, Bundle
from idum.bundle.manifest import OutcomeKind
from idum.scoring.held_out import HeldOut
from idum_service.campaigns.accounts import Account
from idum_service.campaigns.liability import Liability
from idum_service.campaigns.recent_feed import Recent

PauseReason = Literal["by_request", "out_of_distribution", "harm", "loss"]


class ModelFacts(msgspec.Struct, frozen=True):
    """What is needed of the campaign's model where its bundle is not at hand."""

    outcome: str
    kind: OutcomeKind | None
    """None for a campaign with no model, until its outcomes have shown it."""
    lower_is_better: bool
    shown: tuple[str, ...]
    """The arms whose effect its held-out rows showed. Empty, if its verdict was `no_effect`."""
    mean: float
    """Of the outcome with no offer, in the model's log."""
    spread: float
    """The outcome's standard deviation there."""
    unseen: tuple[str, ...] = ()
    """The campaign's offers that the model has never seen."""

    @classmethod
    def of(cls, bundle: Bundle, offers: Collection[str] = ()) -> Self:
        manifest = bundle.manifest
        unseen = tuple(name for name in offers if find_arm(manifest, name) is None)
        names = [name for name in dict.fromkeys([*manifest.arms, *offers]) if name not in unseen]
        arms = zip(names, calibrations(manifest, names), strict=True)
        return cls(
            manifest.outcome,
            manifest.outcome_kind,
            manifest.lower_is_better,
            tuple(name for name, arm in arms if arm.shown),
            float(HeldOut.from_bytes(bundle.read(HELD_OUT)).scores.baseline.mean()),
            manifest.validation["outcome_spread"],
            unseen,
        )

    @property
    def buyer_share(self) -> float:
        """At least this share of the log's users had an outcome (by Cauchy-Schwarz)."""
        if self.kind is None:
            return 1.0
        return self.mean**2 / (self.mean**2 + self.spread**2 or 1)


class Boldness(msgspec.Struct, frozen=True):
    """How far a campaign goes beyond what its model has shown."""

    doubt: float = 0.0
    """The share of the model's error that its scenarios span."""
    least_slope: float = 0.0
    """Users are taken to differ by at least this times what the model says."""
    usual_cost: float | None = None
    """What an offer takes from the budget on average, if that is not the same for every user."""


class PriceList(msgspec.Struct):
    """The shadow prices of a campaign with limits, and when they are to be planned again."""

    prices: list[float]
    """The budget's, each limit's, and those of the later periods of each limit with `per`."""
    until_decided: int
    until: float


class Trial(msgspec.Struct, frozen=True):
    """A campaign may spend the `share` of its budget, or of `enough` if that is less."""

    share: float
    enough: int

    def allowance(self, budget: int) -> int:
        return int(self.share * min(budget, self.enough))


class State(msgspec.Struct, omit_defaults=True):
    """Money is in millionths, and times in seconds since 1970."""

    created: float
    salt: bytes = msgspec.field(default_factory=lambda: secrets.token_bytes(16))
    """Makes each campaign's random draws its own."""
    facts: ModelFacts | None = None
    """None for a campaign of release 0.2.0 or before, until its bundle has been found."""
    clocks: tuple[float, ...] = ()
    """What the clock said at the last two calls that decided."""

    decided: int = 0
    held_out: int = 0
    arrivals: int = 0
    """Those of `decided` who came in small requests. They show the pace; a mailing does not."""
    turned_away: int = 0
    """Those of `decided` who got nothing for want of money."""
    barred: int = 0
    """Those of `decided` who were ineligible, or in their cooldown."""
    fields_met: list[str] = []
    """Those of the fields that the conditions name which some user has had."""
    reconsidered: int = 0
    issued: dict[str, int] = {}
    unfinished: dict[str, list[float]] = {}
    """For each file whose offers were never handed over, the dates of its runs."""

    excluded: int = 0
    unmet_forms: list[str] = []
    """The forms of ids on the exclusion list that no user has yet been seen to have."""
    old_keys: bool = False
    """Some rows may be under the hash of an id as it was written, by release 0.2.0 or before."""

    boldness: Boldness = Boldness()
    trial: Trial | None = None
    """If its model showed no effect of its offers."""
    explored: int = 0
    """Money issued by exploration."""
    reserved: int = 0
    """Money held for offers that are charged on conversion, and may still be redeemed."""
    unfunded: int = 0
    """The part of the spend that late conversions took beyond the budget."""
    released_until: float = 0.0
    """Two calls have agreed that the windows of decisions up to this time are closed."""
    releasing: int = 0
    """Money that reports have freed from later decisions, on the word of one clock."""
    releasing_until: float = 0.0
    """The time of the last of those decisions."""
    promised_until: float = 0.0
    """When the outcome window was last shortened. Earlier reservations keep `promised_window`."""
    promised_window: float = 0.0

    liability: Liability = msgspec.field(default_factory=Liability)
    redeemed: int = 0
    """Discounts granted to checkout, and not cancelled."""
    refused: int = 0
    """How often checkout was refused a valid coupon for want of money."""
    costs_reported: bool = False
    """Outcomes have come with the discounts that were paid."""
    discounts: dict[str, int] = {}
    """For each offer that is charged on issue: what it is known to have really cost."""
    surcharges: dict[str, int] = {}
    """The part of that which is beyond what it was charged. It is a part of the spend."""

    accounts: list[dict[int, Account]] = []
    """For each limit, by period."""
    counted_from: float = 0.0
    """The accounts of some periods up to this time are gone, so no decision is dated before it."""
    price_list: PriceList | None = None
    sampled_from: float = 0.0
    """Decisions before this time were made under another model or other limits."""
    first_arrival: float = 0.0
    rhythms: dict[str, list[int]] = {}
    """For each length of a limit's period: the live users who came in each part of it."""

    outcomes_stored: int = 0
    """How many outcomes have been stored, replacements too. It tells the watch of new ones."""
    complete_until: float = 0.0
    """The team has said that every outcome of the decisions up to this time is in."""
    final_until: float = 0.0
    """The team has said that the outcomes of decisions up to this time are final."""
    watch: str = ""
    """What `reporting.watch` last found, as JSON. Checkouts carry it, and never parse it."""

    paused: PauseReason | None = None
    paused_at: float = 0.0
    paused_seconds: float = 0.0
    paused_because: tuple[str, ...] = ()
    """Why it paused itself: the features whose feed looked broken, or the evidence of harm."""
    recent: Recent = msgspec.field(default_factory=Recent)

    top: float = 1.0
    """The upper edge of the best bin of demand."""
    demand: bytes = b""
    """The forecast's histogram, as float32, and then the number of users behind it."""
    demand_users: float = 0.0
