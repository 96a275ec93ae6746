"""The arguments and flags that commands share, and how they are read."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from idum.errors import IdumError, quoted

if TYPE_CHECKING:
    from idum.bundle.store import Store
    from idum.tables import Table


def _column(help: str) -> Any:
    return Option(metavar="COL", help=help)


def _columns(help: str) -> Any:
    return Option(metavar="COL,COL", help=help)


Data = Annotated[Path, Argument(help="CSV (also gzipped), Parquet (also a folder), .xlsx or .xls.")]
Out = Annotated[
    Path, Option(metavar="FILE", help="Where to write: .csv, .csv.gz, .parquet or .xlsx.")
]
Page = Annotated[Path | None, Option("--out", metavar="FILE.html", help="Also write a page.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The text encoding, if not UTF-8.")]
StoreFolder = Annotated[
    Path | None, Option("--store", metavar="DIR", help="The model store. [IDUM_STORE, or ./models]")
]
Version = Annotated[str | None, Option(metavar="V", help="A version other than the current one.")]
Device = Annotated[Literal["auto", "cpu", "cuda"] | None, Option(help="[IDUM_DEVICE, or auto]")]
Ray = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Work on this Ray cluster: its head's HOST:PORT, or auto."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Seed = Annotated[int, Option(min=0, help="On the CPU, the same seed gives the same result.")]

Treatment = Annotated[str, _column("The arm that each user got.")]
Outcome = Annotated[str, _column("What happened: yes or no, or an amount.")]
TreatmentAsTrained = Annotated[str | None, _column("The arm that each user got.")]
OutcomeAsTrained = Annotated[str | None, _column("What happened.")]
Control = Annotated[
    str | None, Option(metavar="LABEL", help="The label for no offer, unless it is 0, false or no.")
]
Id = Annotated[str | None, _column("The user's id.")]
RequiredId = Annotated[str, _column("The user's id.")]
Force = Annotated[bool, Option("--force", help="Even if today's callers could not use that model.")]
Environment = Annotated[
    str | None, _column("A week, date or region: links to the effect should hold across them.")
]
Propensity = Annotated[str | None, _column("Each row's probability of the arm that it got.")]
Cluster = Annotated[
    str | None, _column("The store, household or day, if offers were drawn for whole ones.")
]
Randomised = Annotated[
    bool | None,
    Option(
        "--randomised/--targeted",
        "--randomized",
        help="Offers were drawn by lot; or chosen by the features. [as the log shows]",
        show_default=False,
    ),
]
LowerIsBetter = Annotated[
    bool, Option("--lower-is-better", help="For churn, returns and the like: uplift is the fall.")
]
Ignore = Annotated[list[str] | None, _columns("Columns that are not features.")]
Categorical = Annotated[list[str] | None, _columns("Numbers that are really codes.")]
Keep = Annotated[
    list[str] | None, _columns("Features to keep, whatever the audit and the screen say.")
]
ModelName = Annotated[
    str, Option(metavar="NAME", help="idum, idum-paper, or a baseline such as tarnet.")
]
Target = Annotated[
    Path | None, Option(metavar="FILE", help="For teed: the unlabelled users that it is for.")
]

Offers = Annotated[
    list[str] | None,
    Option(
        "--offer",
        metavar="ARM=COST",
        help="Repeat for each arm. Add :on_conversion if it is paid only then.",
    ),
]
Budget = Annotated[str | None, Option(metavar="X", help="The most to spend.")]
TopK = Annotated[int | None, Option(metavar="K", help="The most users to give an offer.")]
Value = Annotated[
    float | None, Option(metavar="X", help="Money for each unit of outcome: maximise profit.")
]


def open_table(path: Path, encoding: str | None, id: str | None = None) -> "Table":
    from idum.tables import Table

    return Table(path, encoding, id)


def open_store(folder: Path | None) -> "Store":
    from idum.bundle.store import Store
    from idum.settings import settings

    return Store(settings(store=folder).store)


def write_page(path: Path, html: str) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise IdumError(f"{quoted(path.name)} should end in .html.")
    path.write_text(html, "utf-8")


def column_lists(table: "Table", **flags: list[str] | None) -> dict[str, Any]:
    """Each flag's names, split at commas unless the table has a column of that whole name."""
    return {
        flag: [
            name.strip()
            for text in texts or ()
            for name in ([text] if text in table.columns else text.split(","))
            if name.strip()
        ]
        for flag, texts in flags.items()
    }


def pairs(texts: list[str] | None, shape: str) -> dict[str, str]:
    """NAME=VALUE flags. A name may itself hold an equals sign."""
    found = {}
    for text in texts or ():
        name, _, value = text.rpartition("=")
        if not name or name in found:
            raise IdumError(f"Write {shape}, once for each name; got {quoted(text)}.")
        found[name] = value
    return found


def rule(
    offers: list[str] | None, budget: str | None, top_k: int | None, value: float | None
) -> dict[str, Any]:
    priced = {
        arm: dict(zip(("cost", "charged"), price.split(":", 1), strict=False))
        for arm, price in pairs(offers, "--offer ARM=COST").items()
    }
    return {"offers": priced or None, "budget": budget, "top_k": top_k, "value": value}
