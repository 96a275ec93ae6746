"""Choose the campaigns that one model can learn from, and say why the others cannot teach it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from idum.bundle.manifest import Manifest
from idum.errors import quoted
from idum.tables import find_column
from idum.tables.campaign_logs import DEFAULT_NAMES, CampaignLog, History
from idum.tables.export_columns import chance_column
from idum_training.data.roles import Roles
from idum_training.evaluation.head_to_head import same_outcome

KINDS = {"binary": "yes or no", "amount": "an amount"}


@dataclass(frozen=True)
class Campaigns:
    """The campaigns that measure one outcome, oldest first."""

    logs: Sequence[CampaignLog]
    left_out: dict[str, str]

    @classmethod
    def of(cls, history: History, model: Manifest | None) -> Self:
        """The outcome is the model's. With no model it is the latest campaign's."""
        logs = []
        left_out = dict(history.left_out)
        for log in history.logs:
            if why := _other_outcome(log, model or history.logs[-1]) or _no_lottery(log):
                left_out[log.name] = why
            else:
                logs.append(log)
        return cls(logs, left_out)

    @property
    def know_costs(self) -> bool:
        return any(log.discounts is not None for log in self.logs)

    def roles(self, model: Manifest | None) -> Roles:
        """The column flags that the model was trained with, or those that a first one takes."""
        if model is None:
            lower_is_better = any(log.lower_is_better for log in self.logs)
            roles = Roles(**DEFAULT_NAMES, lower_is_better=lower_is_better)  # type: ignore[arg-type]
        else:
            roles = Roles(**model.settings["columns"])
        roles = replace(roles, amounts=self._amounts(roles))
        numbered = any(name[0].isdigit() for log in self.logs for name in log.offers)
        if numbered and not (roles.amounts or self._on_one_scale):  # Else they are read as sizes.
            roles = replace(
                roles, categorical=[*dict.fromkeys([*roles.categorical, roles.treatment])]
            )
        return roles

    @property
    def _on_one_scale(self) -> bool:
        """The offers are all amounts, or all percentages."""
        return all(log.costs for log in self.logs) and len({g.in_percent for g in self.logs}) < 2

    def _amounts(self, roles: Roles) -> dict[str, float] | None:
        """A new offer is one more size if the others cost their amounts. If not, none is a size."""
        amounts = {name: float(amount) for name, amount in (roles.amounts or {}).items()}
        for log in self.logs if amounts else ():
            if all(find_column(offer, amounts) for offer in log.offers):
                continue
            if not self._on_one_scale:
                return None
            sizes = {offer: find_column(offer, amounts) for offer in log.costs}
            new = {offer: log.costs[offer] for offer, size in sizes.items() if size is None}
            priced = {amounts[size] == log.costs[offer] for offer, size in sizes.items() if size}
            every = [0, *filter(None, amounts.values()), *new.values()]
            if priced != {True} or len(set(every)) < len(every):
                return None
            amounts |= new
        return dict(sorted(amounts.items(), key=lambda item: item[1])) or None


def _other_outcome(log: CampaignLog, wanted: Manifest | CampaignLog) -> str | None:
    if not same_outcome(log.outcome, wanted.outcome):
        return f"Its outcome is {quoted(log.outcome)}, and the model's is {quoted(wanted.outcome)}."
    if log.outcome_kind != wanted.outcome_kind:
        return (
            f"Its outcome is {KINDS[log.outcome_kind]}, and the model's is "
            f"{KINDS[wanted.outcome_kind]}."
        )
    if log.lower_is_better != wanted.lower_is_better:
        return "One of it and the model is to lower the outcome, and the other to raise it."
    return None


def _no_lottery(log: CampaignLog) -> str | None:
    offered = pl.sum_horizontal(pl.selectors.by_name([*map(chance_column, log.offers)])).round(12)
    if log.rows.select(offered.is_between(0, 1, closed="none").any()).item():
        return None
    return "No user had a chance both of an offer and of none, so it cannot show an effect."
