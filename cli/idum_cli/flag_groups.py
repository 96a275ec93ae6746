"""Flags that several commands share, written once.

A group is a TypedDict whose fields are Typer options. A command that is decorated with
`with_flag_groups` takes the group as one parameter, and Typer sees each field as a flag.
"""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any, TypedDict, get_args, is_typeddict

from typer import Option

from idum_cli import options as o

if TYPE_CHECKING:
    from idum.allocation.rule import OfferCosts
    from idum.tables import Table


class ColumnFlags(TypedDict):
    """What a log's columns are, beside its treatment and outcome, and how it was made."""

    control: Annotated[
        str | None,
        Option(metavar="LABEL", help="The label for no offer, unless it is 0, false or no."),
    ]
    id: o.Id
    environment: Annotated[
        str | None, o.column("A week, date or region: links to the effect should hold across them.")
    ]
    propensity: Annotated[str | None, o.column("Each row's probability of the arm that it got.")]
    cost: Annotated[str | None, o.column("The discount that each row really cost.")]
    cluster: Annotated[
        str | None, o.column("The store, household or day, if offers were drawn for whole ones.")
    ]
    randomised: Annotated[
        bool | None,
        Option(
            "--randomised/--targeted",
            "--randomized",
            help="Offers were drawn by lot; or chosen by the features. [as the log shows]",
            show_default=False,
        ),
    ]


def _columns(help: str) -> Any:
    return Option(metavar="COL,COL", help=help)


class TrainingFlags(TypedDict):
    """What only a model that is being fitted needs to know of the columns."""

    ignore: Annotated[list[str] | None, _columns("Columns that are not features.")]
    categorical: Annotated[list[str] | None, _columns("Numbers that are really codes.")]
    keep: Annotated[
        list[str] | None, _columns("Features to keep, whatever the leak check and the screen say.")
    ]
    lower_is_better: Annotated[
        bool,
        Option("--lower-is-better", help="For churn, returns and the like: uplift is the fall."),
    ]
    amounts: Annotated[
        list[str] | None,
        Option(metavar="ARM=X,ARM=X", help="The arms are sizes of one offer, with these amounts."),
    ]


class TrainingArguments(TypedDict):
    ignore: list[str]
    categorical: list[str]
    keep: list[str]
    lower_is_better: bool
    amounts: dict[str, str] | None


def training_arguments(flags: TrainingFlags, *tables: Table) -> TrainingArguments:
    """The flags as `train`, `tune` and `compare` take them."""
    columns = [name for table in tables for name in table.columns]
    return {
        "ignore": o.names(flags["ignore"], columns),
        "categorical": o.names(flags["categorical"], columns),
        "keep": o.names(flags["keep"], columns),
        "lower_is_better": flags["lower_is_better"],
        "amounts": o.pairs(o.names(flags["amounts"]), "--amounts ARM=NUMBER") or None,
    }


class RuleFlags(TypedDict):
    """Who may get which offer, and for how much in all."""

    offer: o.Offers
    budget: o.Budget
    top_k: Annotated[int | None, Option(metavar="K", help="The most users to give an offer.")]
    value: o.Value


class RuleArguments(TypedDict):
    offers: OfferCosts | None
    budget: str | None
    top_k: int | None
    value: float | None


def rule_arguments(flags: RuleFlags) -> RuleArguments:
    """The flags as `assign`, `evaluate` and `compare_stored` take them."""
    return {
        "offers": o.offers(flags["offer"]),
        "budget": flags["budget"],
        "top_k": flags["top_k"],
        "value": flags["value"],
    }


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """A flag that is not given is None, or False if it is a plain switch."""
    parameters = inspect.signature(command).parameters
    groups = {
        name: parameter.annotation.__annotations__
        for name, parameter in parameters.items()
        if is_typeddict(parameter.annotation)
    }
    named = inspect.Parameter.KEYWORD_ONLY
    flags = []
    for name, parameter in parameters.items():
        if name not in groups:
            flags.append(parameter.replace(kind=named))
        for field, hint in groups.get(name, {}).items():
            default = False if get_args(hint)[0] is bool else None
            flags.append(inspect.Parameter(field, named, default=default, annotation=hint))

    @wraps(command)
    def run(**given: Any) -> None:
        grouped = {name: {field: given.pop(field) for field in groups[name]} for name in groups}
        command(**given, **grouped)

    run.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
    run.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return run
