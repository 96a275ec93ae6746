"""The arguments and flags that commands share, and how they are read."""

import json
from collections import Counter
from collections.abc import Collection
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from idum.errors import IdumError, quoted

if TYPE_CHECKING:
    from idum.bundle.store import Store
    from idum.tables import Table

MOST_TERMS_BYTES = 2**20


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
        help="An amount, or a percentage such as 10%. Repeat for each arm. "
        "Add :on_conversion or :on_redemption if it is paid only then.",
    ),
]
TermsFile = Annotated[
    Path | None,
    Option(
        "--terms",
        metavar="FILE",
        help="Offers, conditions and limits, as JSON. Flags beside it override its fields.",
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
    """`--offer c5=5:on_conversion` as `{"c5": {"cost": "5", "charged": "on_conversion"}}`.

    `--offer p10=10%` is `{"p10": {"percent": "10"}}`.
    """
    found = {}
    for arm, text in pairs(texts, "--offer ARM=COST").items():
        size, colon, charged = (part.strip() for part in text.partition(":"))
        found[arm] = {"percent": size[:-1].strip()} if size.endswith("%") else {"cost": size}
        if colon:
            found[arm]["charged"] = charged
    return found or None


def read_terms(path: Path | None) -> dict[str, Any]:
    """The JSON object in a `--terms` file, or an empty one. Its decimals stay exact."""
    if path is None:
        return {}
    name = quoted(path.name)

    def distinct(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        if twice := [key for key, times in Counter(key for key, _ in fields).items() if times > 1]:
            raise IdumError(f"{name} has {quoted(twice[0])} twice in one object. Keep one.")
        return dict(fields)

    def number(text: str) -> float | str:
        """As text where a float would lose digits. Money is read from either."""
        return float(text) if Decimal(repr(float(text))) == Decimal(text) else text

    try:
        with path.open("rb") as file:
            data = file.read(MOST_TERMS_BYTES + 1)
    except OSError as error:
        raise IdumError(f"The terms {quoted(path)} cannot be read: {error.strerror}.") from None
    if len(data) > MOST_TERMS_BYTES:
        raise IdumError(f"{name} is too large: terms take at most {MOST_TERMS_BYTES:,} bytes.")
    try:
        terms = json.loads(data, parse_float=number, object_pairs_hook=distinct)
    except IdumError:
        raise
    except UnicodeError:
        raise IdumError(f"{name} is not UTF-8 text. Save it as that.") from None
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise IdumError(f"{name} is not valid JSON. {error}.") from None
    if not isinstance(terms, dict):
        raise IdumError(f'{name} should hold one JSON object, such as {{"budget": 5000}}.')
    return terms
