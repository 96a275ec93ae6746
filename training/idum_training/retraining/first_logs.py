"""Find the log files behind the current model again, and put them in order with the campaigns."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from idum.bundle.files import Bundle
from idum.bundle.lineage import Lineage, LogFile
from idum.bundle.store import Store
from idum.errors import IdumError, listed
from idum.tables import Source, Table
from idum.tables.campaign_logs import CampaignLog, History
from idum_training.audit.experiments import log_file


@dataclass(frozen=True)
class FirstLogs:
    """The logs that are not in the ledger, oldest first."""

    tables: list[Table]
    files: list[LogFile]
    lost: str | None = None
    """Why some of what the current model learnt from cannot be read, if it cannot."""
    on_record: bool = True
    """False for logs that the user has named in place of those that the model records."""

    @classmethod
    def named(cls, logs: Sequence[Source | Table], id: str | None, store: Store) -> Self:
        tables = [Table.of(log, id) for log in logs]
        return cls(tables, [log_file(table, store.root) for table in tables], on_record=False)

    @classmethod
    def behind(cls, current: Bundle | None, history: History, store: Store) -> Self:
        """A campaign's export is passed over if the ledger has the campaign, which is fresher."""
        if current is None:
            return cls([], [])
        lineage = Lineage.of(current)
        if lineage is None:
            return cls([], [], _lost("it was trained by a release that did not record its log"))
        files = [file for file in lineage.files if not _is_in_ledger(file, history.logs)]
        on_disk = [file for file in files if file.path]
        id = current.manifest.settings["columns"]["id"]
        paths = [file.find(store.root) for file in on_disk]
        if None in paths:
            raise _not_found(on_disk, current, store)
        tables = [Table(p, f.encoding, id) for p, f in zip(paths, on_disk, strict=True) if p]

        lost = None
        known = {*history.left_out, *(log.name for log in history.logs)}
        if absent := [name for name in lineage.campaigns if name not in known]:
            lost = (
                f"The current model learnt from the campaigns {listed(absent, 3)}, which this "
                "database does not have. If they are in another, set IDUM_DATABASE_URL."
            )
        elif len(on_disk) < len(files):
            lost = _lost("it was a table in memory")
        return cls(tables, [log_file(table, store.root) for table in tables], lost)


def campaigns_before_files(
    current: Bundle | None, campaigns: Sequence[CampaignLog], store: Store
) -> list[str]:
    """Files are older than campaigns, unless `train` has since been given a wholly new set.

    The first retraining after that settles the order, and later ones keep it.
    """
    lineage = Lineage.of(current) if current else None
    if lineage is None or lineage.inputs is not None:
        return lineage.before_files if lineage else []
    ours = {mark for file in lineage.files for mark in (file.path, file.sha256)}
    earlier = []
    for campaign in campaigns:
        with suppress(IdumError):  # Its model may have been removed since.
            if campaign.model and (its := Lineage.of(store.open(campaign.model))):
                theirs = [mark for file in its.files for mark in (file.path, file.sha256)]
                earlier += [campaign.name] * (None not in theirs and ours.isdisjoint(theirs))
    return earlier


def _is_in_ledger(file: LogFile, logs: Sequence[CampaignLog]) -> bool:
    return file.last_decided is not None and any(
        (log.decided == file.last_decided).any() for log in logs
    )


def _lost(why: str) -> str:
    return (
        f"The current model's own log cannot be read, since {why}. To learn from it too, name it "
        "once: idum retrain --log FILE"
    )


def _not_found(files: Sequence[LogFile], current: Bundle, store: Store) -> IdumError:
    problems = []
    words = ["idum", "retrain"]
    for file in files:
        found = file.find(store.root)
        place = found or next(iter(file.places(store.root)), None)
        words += ["--log", str(place or "NEW_PATH")]
        if not found:
            problems.append(f"{place} has changed" if place else f"{file.path} is no longer there")
    return IdumError(
        f"Model {current.manifest.version} learnt from a log that cannot be read again: "
        f"{'; '.join(problems)}. Put it back as it was, or name the logs to learn from now: "
        f"{shlex.join(words)}"
    )
