"""`idum score` and `idum assign`, with each part of the users read and written by a worker."""

import os
import secrets
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

import polars as pl

from idum.allocation import Allocation, Rule
from idum.allocation.assignment import AssignedBlock, ScoredBlock, count_offers, solve_rule
from idum.allocation.permission import permitted_offers
from idum.allocation.rule import RuleParts
from idum.allocation.screening import FieldsSeen, check_fields
from idum.bundle.files import Bundle
from idum.cluster.connection import connected
from idum.cluster.distributed import DistributedList
from idum.errors import IdumError, quoted
from idum.model import Model, ScoredUsers, beside, tie_breakers
from idum.scoring.scorer import encoder_for
from idum.settings import Device
from idum.tables import Table, check_destination, write_table
from idum.tables.parquet import is_parquet, parquet_files

PART_USERS = 250_000
PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class _Part:
    path: Path
    offset: int
    users: int
    first: int
    """How many users come before it, in all files."""
    as_of: str | None

    def scored(
        self, bundle: Bundle, device: Device, id: str | None, rule: Rule | None = None
    ) -> ScoredUsers:
        table = Table(self.path, id=id).part(self.offset, self.users)
        table.as_of = self.as_of
        try:
            return Model(bundle, device, threads=1).scored(table, id, rule)
        except IdumError as error:
            raise IdumError(f"In {table.name}: {error}") from None

    def write(self, rows: pl.DataFrame, folder: Path) -> None:
        """Under a name of its own first, since a task that was given up on may still be writing."""
        draft = folder.with_name(secrets.token_hex(8))
        rows.write_parquet(draft)
        draft.replace(folder / f"part-{self.first:013}.parquet")


@dataclass(frozen=True)
class _ScoredPart:
    part: _Part
    ids: pl.Series | None
    users: ScoredBlock
    seen: list[FieldsSeen]


def score(
    bundle: Bundle,
    users: PathLike,
    out: PathLike,
    *,
    address: str,
    id: str | None = None,
    device: Device = "cpu",
) -> dict[str, int]:
    """Returns how many `rows` were written, and how many are `ood`."""
    parts = _parts(Path(users), bundle)
    with _destination(Path(out), Path(users)) as folder, connected(address):

        def work(part: _Part) -> int:
            users = part.scored(bundle, device, id)
            part.write(beside(users.ids, users.scores.table(bundle.manifest)), folder)
            return int(users.scores.ood.sum())

        ood = sum(DistributedList.of(parts, device == "cuda").gather(work))
    return {"rows": sum(part.users for part in parts), "ood": ood}


def assign(
    bundle: Bundle,
    users: PathLike,
    out: PathLike,
    *,
    address: str,
    terms: Rule | Mapping[str, Any] | None = None,
    id: str | None = None,
    device: Device = "cpu",
    **rule_parts: Unpack[RuleParts],
) -> tuple[Allocation, dict[str | None, int]]:
    """As `Model.assign`. Returns the totals, with no rows, and how many got each offer, or None."""
    manifest = bundle.manifest
    rule = Rule.given(terms, **rule_parts)
    permitted_offers(manifest, rule)  # Any refusal comes before the scoring.
    parts = _parts(Path(users), bundle)
    with _destination(Path(out), Path(users)) as folder, connected(address):

        def read(part: _Part) -> _ScoredPart:
            users = part.scored(bundle, device, id, rule)
            keyed = tie_breakers(users.ids, part.users, part.first)
            block = ScoredBlock.of(manifest, users.scores, keyed, rule, users.standing)
            return _ScoredPart(part, users.ids, block, users.seen)

        def each(work: Callable[[Any], Any]) -> list[Any]:
            return scored.gather(lambda item: work(item.users.block))

        scored = DistributedList.of(parts, device == "cuda").map(read)
        if rule.named_fields:
            check_fields(rule, list(chain.from_iterable(scored.gather(lambda item: item.seen))))
        solved = solve_rule(each, sum(part.users for part in parts), manifest, rule)
        if id is not None:
            scored.check_distinct(lambda item: pl.Series(item.ids))

        def write(item: _ScoredPart) -> tuple[AssignedBlock, Counter[Any]]:
            done = item.users.assigned(manifest, rule, solved)
            item.part.write(beside(item.ids, done.assignments), folder)
            issued = count_offers(done.assignments)
            return replace(done, assignments=done.assignments.clear()), issued

        totals, issued = zip(*scored.gather(write), strict=True)
    return Allocation.of(manifest, rule, solved, totals), sum(issued, Counter())


def _parts(users: Path, bundle: Bundle) -> list[_Part]:
    if not (users.is_dir() or is_parquet(users)):
        raise IdumError(f"{quoted(users)} should be a folder of Parquet files, or one such file.")
    whole = Table(users)  # Its files must agree on their columns, as on one machine.
    encoder_for(bundle.manifest).settle_moment(whole)
    parts = []
    first = 0
    for path in parquet_files(users.absolute()) if users.is_dir() else [users.absolute()]:
        rows = Table(path).count()
        for offset in range(0, rows, PART_USERS):
            size = min(PART_USERS, rows - offset)
            parts.append(_Part(path, offset, size, first + offset, whole.as_of))
        first += rows
    if not parts:
        raise IdumError(f"{quoted(users.name)} has no rows.")
    return parts


@contextmanager
def _destination(out: Path, users: Path) -> Iterator[Path]:
    """A folder for the parts. Whole, it becomes `out`; or, if that has a suffix, one file."""
    if out.suffix:
        check_destination(out, users)
    elif out.exists() or not out.parent.is_dir():
        raise IdumError(f"{quoted(out)} should be a new folder, inside one that exists.")
    with TemporaryDirectory(dir=out.absolute().parent, prefix=".idum-") as scratch:
        (folder := Path(scratch, "parts")).mkdir()
        yield folder
        if out.suffix:
            write_table((batch for _, batch in Table(folder).batches()), out)
        else:
            folder.rename(out)
