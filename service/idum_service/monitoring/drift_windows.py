"""Drift over a short and a long sliding window, for every worker and replica together.

A worker counts its users into blocks, and twice a second overwrites its own blocks in the database,
so no two workers write one row. Whoever is asked adds the blocks up, and only then judges.
"""

import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import sqlalchemy as sa

from idum.arrays import Matrix
from idum.bundle.manifest import Manifest
from idum.drift.binning import Binner, Counts, outputs_of
from idum.drift.detection import DriftReport, judge
from idum.scoring.scorer import Scores
from idum_service.database.connection import Database
from idum_service.database.tables import drift_blocks as blocks

BLOCK_USERS = 125
SHORT_USERS = 1_000
"""The short window is the latest blocks that hold this many users, however slowly they came."""
BLOCK_SECONDS = 3_600
LONG_SECONDS = 86_400
RECENT_BLOCKS_KEPT = 64


@dataclass
class _Block:
    """The counts in each bin, for some users of one worker."""

    recent: bool
    """It belongs to the short window, not the long one."""
    opened: float
    started: float
    """Never before the promotion that it counts for. 0 if its model was not the current one."""
    counts: Counts
    users: int = 0
    updated: float = 0.0
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


class Monitor:
    """One model's drift windows. `observe` never waits for the database; `flush` alone writes."""

    def __init__(
        self, manifest: Manifest, database: Database, clock: Callable[[], float] = time.time
    ) -> None:
        self._manifest = manifest
        self._database = database
        self._clock = clock
        self._binner = Binner(manifest.drift)
        self._lock = threading.Lock()
        self._saving = threading.Lock()
        self._waiting: list[tuple[Matrix, Scores]] = []
        self._waiting_users = 0
        self._open: dict[bool, _Block] = {}
        self._unsaved: dict[str, _Block] = {}
        self.current_since: float | None = None

    def observe(self, matrix: Matrix, scores: Scores) -> None:
        """Count scored users. A few wait for more, since one takes as long as a hundred."""
        if len(matrix) >= BLOCK_USERS:
            counts = self._binner(matrix, outputs_of(scores))
            with self._lock:
                self._count_waiting()
                self._add(counts, len(matrix))
        elif len(matrix):
            with self._lock:
                self._waiting.append((matrix, scores))
                self._waiting_users += len(matrix)
                if self._waiting_users >= BLOCK_USERS:
                    self._count_waiting()

    def flush(self) -> None:
        """Save the counts. If the database is down, they wait for the next flush."""
        with self._saving:
            with self._lock:
                self._count_waiting()
                saved = [replace(block) for block in self._unsaved.values()]
            if saved:
                self._save(saved)
            with self._lock:
                for block in saved:
                    if self._unsaved.get(block.id, block).users == block.users:
                        self._unsaved.pop(block.id, None)

    def start_afresh(self, current_since: float | None) -> None:
        """Begin new windows: the model has been current since then, or (None) no longer is.

        Which window a user is in follows from the order of these calls. It cannot follow from the
        time: users are counted a little after they came, and a file's time is not this clock's.
        """
        with self._lock:
            self._count_waiting()
            self._open.clear()
            self.current_since = current_since

    def _count_waiting(self) -> None:
        if self._waiting:
            matrices, scores = zip(*self._waiting, strict=True)
            counts = self._binner(np.concatenate(matrices), outputs_of(Scores.joined(scores)))
            self._add(counts, self._waiting_users)
            self._waiting = []
            self._waiting_users = 0

    def _add(self, counts: Counts, users: int) -> None:
        now = self._clock()
        started = 0.0 if self.current_since is None else max(now, self.current_since)
        for recent in (True, False):
            block = self._open.get(recent)
            if (
                block is None
                or now - block.opened > BLOCK_SECONDS
                or (recent and block.users >= BLOCK_USERS)
            ):
                block = self._open[recent] = _Block(recent, now, started, np.zeros_like(counts))
            block.counts = block.counts + counts  # A new array: `flush` may be saving the old one.
            block.users += users
            block.updated = now
            self._unsaved[block.id] = block
        if len(newest := [b for b in self._unsaved.values() if b.recent]) > RECENT_BLOCKS_KEPT // 4:
            del self._unsaved[newest[0].id]

    def _save(self, unsaved: list[_Block]) -> None:
        model = self._manifest.version
        rows = [
            {name: getattr(block, name) for name in ("id", "recent", "started", "updated", "users")}
            | {"model": model, "counts": block.counts.astype("<i8").tobytes()}
            for block in unsaved
        ]
        ours = sa.select(blocks.c.id).where(blocks.c.model == model, blocks.c.recent)
        surplus = ours.order_by(blocks.c.updated.desc()).offset(RECENT_BLOCKS_KEPT)
        expired = blocks.c.updated < self._clock() - LONG_SECONDS
        with self._database.writing() as connection:
            connection.execute(self._database.upsert(blocks), rows)
        with self._database.writing() as connection:
            connection.execute(blocks.delete().where(expired | blocks.c.id.in_(surplus)))

    def report(self) -> DriftReport:
        """Judge the users since the model became current, or all of them if it is not current."""
        wanted = (
            blocks.c.model == self._manifest.version,
            blocks.c.started >= (self.current_since or 0.0),
            blocks.c.updated >= self._clock() - LONG_SECONDS,
        )
        with self._database.reading() as connection:
            rows = connection.execute(
                blocks.select().where(*wanted).order_by(blocks.c.updated.desc(), "id")
            ).all()
        short, long = np.zeros((2, self._binner.starts[-1]), np.int64)
        users = 0
        for row in rows:
            if not row.recent:
                long += np.frombuffer(row.counts, "<i8")
            elif users < SHORT_USERS:
                short += np.frombuffer(row.counts, "<i8")
                users += row.users
        return {"model": self._manifest.version, **judge(self._manifest.drift, short, long)}
