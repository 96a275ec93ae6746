"""A campaign's terms as flags. One that is not given is None, so that `update` leaves it be."""

from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from idum_cli import options as o
from idum_service.campaigns import term_defaults as defaults


def _flag(term: defaults.Term[Any], metavar: str | None = None) -> Any:
    default = "on" if term.default is True else term.default
    return Option(metavar=metavar, help=term.meaning + f" [{default}]" * (default is not None))


Audience = Annotated[int | None, _flag(defaults.AUDIENCE, "N")]
Holdout = Annotated[float | None, _flag(defaults.HOLDOUT, "SHARE")]
Explore = Annotated[float | None, _flag(defaults.EXPLORE, "SHARE")]
ExploreBudget = Annotated[float | None, _flag(defaults.EXPLORE_BUDGET, "SHARE")]
LowerIsBetter = Annotated[
    bool | None, Option("--lower-is-better", help=defaults.LOWER_IS_BETTER.meaning)
]
OutcomeWindow = Annotated[str | None, _flag(defaults.OUTCOME_WINDOW, "TIME")]
Cooldown = Annotated[str | None, _flag(defaults.COOLDOWN, "TIME")]
PauseOnOod = Annotated[bool | None, _flag(defaults.PAUSE_ON_OOD)]
PauseOnHarm = Annotated[bool | None, _flag(defaults.PAUSE_ON_HARM)]
Time = Annotated[str | None, Option(metavar="TIME", help="Such as 2025-03-01T09:00+01:00.")]


def given_terms(context: Context) -> dict[str, Any]:
    """The command's file of terms, and over them its flags. They are not validated yet."""
    from idum_service.campaigns.terms import Terms

    flags: dict[str, Any] = context.params | {"offers": o.offers(context.params["offer"])}
    given = {term: flags[term] for term in Terms.model_fields if flags.get(term) is not None}
    for term in ("outcome_window", "cooldown"):
        if given.get(term, "").replace(".", "", 1).isdecimal():
            given[term] = float(given[term])
    file = flags["terms_file"]
    return o.read_terms(file and Path(file)) | given
