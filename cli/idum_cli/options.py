"""The arguments and flags that commands share, and how they are read."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from idum.errors import IdumError, quoted

if TYPE_CHECKING:
    from idum.bundle.store import Store
    from idum.tables import Table


def column(help: str) -> Any:
    return Option(metavar="COL", help=help)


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

Treatment = Annotated[str, column("The arm that each user got.")]
Outcome = Annotated[str, column("What happened: yes or no, or an amount.")]
TreatmentAsTrained = Annotated[str | None, column("The arm that each user got.")]
OutcomeAsTrained = Annotated[str | None, column("What happened.")]
Id = Annotated[str | None, column("The user's id.")]
RequiredId = Annotated[str, column("The user's id.")]
Force = Annotated[bool, Option("--force", help="Even if today's callers could not use that model.")]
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
Value = Annotated[
    float | None, Option(metavar="X", help="Money for each unit of outcome: maximise profit.")
]


def open_table(path: Path, encoding: str | None, id: str | None = None) -> Table:
    from idum.tables import Table

    return Table(path, encoding, id)


def open_store(folder: Path | None) -> Store:
    from idum.bundle.store import Store
    from idum.settings import settings

    return Store(settings(store=folder).store)


def write_page(path: Path, html: str) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise IdumError(f"{quoted(path.name)} should end in .html.")
    path.write_text(html, "utf-8")


def names(texts: list[str] | None, whole: Collection[str] = ()) -> list[str]:
    """A repeated flag's values, split at commas unless the whole text is one of `whole`."""
    return [
        name.strip()
        for text in texts or ()
        for name in ([text] if text in whole else text.split(","))
        if name.strip()
    ]


def pairs(texts: list[str] | None, shape: str) -> dict[str, str]:
    """NAME=VALUE flags. A name may itself hold an equals sign."""
    found = {}
    for text in texts or ():
        name, _, value = text.rpartition("=")
        if not name or name in found:
            raise IdumError(f"Write {shape}, once for each name; got {quoted(text)}.")
        found[name] = value
    return found


def offers(texts: list[str] | None) -> dict[str, dict[str, str]] | None:
    """`--offer c5=5:on_conversion` as `{"c5": {"cost": "5", "charged": "on_conversion"}}`."""
    return {
        arm: dict(zip(("cost", "charged"), terms.split(":", 1), strict=False))
        for arm, terms in pairs(texts, "--offer ARM=COST").items()
    } or None
